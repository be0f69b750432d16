//! The types that a setting can have.

pub(crate) mod address;
mod duration;

use std::path::PathBuf;

use crate::error::quoted;

/// How a value is written on the command line and in YAML.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shape {
    /// A boolean: the bare flag means `true`.
    Switch,
    /// A number.
    Number,
    /// One piece of text.
    Text,
    /// Items between commas, or a YAML list. A repeated flag adds items.
    List,
}

/// A type that a [`Setting`](crate::Setting) can have.
pub trait Value: Sized {
    /// The placeholder for the value in `--help`.
    const PLACEHOLDER: &'static str = "VALUE";
    /// How the value is written.
    const SHAPE: Shape = Shape::Text;

    /// Reads the value. The error says what is wrong with `text`; the caller adds its source.
    fn parse(text: &str) -> Result<Self, String>;

    /// Reads a value of [`Shape::List`] from its items.
    fn parse_items(_items: &[String]) -> Result<Self, String> {
        Err("takes one value, not a list".to_owned())
    }
}

impl Value for bool {
    const PLACEHOLDER: &'static str = "BOOL";
    const SHAPE: Shape = Shape::Switch;

    /// Takes the spellings of Go's flags and of YAML 1.1.
    fn parse(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "true" | "t" | "1" | "yes" | "y" | "on" => Ok(true),
            "false" | "f" | "0" | "no" | "n" | "off" => Ok(false),
            _ => Err(format!("{} is neither true nor false", quoted(text))),
        }
    }
}

/// Strips the `.0` that float-only tools add to a whole number. `2.000` may mean two thousand, so it is kept and then
/// refused.
pub(crate) fn whole(text: &str) -> &str {
    let text = text.trim();
    text.strip_suffix(".0").unwrap_or(text)
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Value for $integer {
            const PLACEHOLDER: &'static str = "N";
            const SHAPE: Shape = Shape::Number;

            fn parse(text: &str) -> Result<Self, String> {
                whole(text).parse().map_err(|_| {
                    let (min, max) = (Self::MIN, Self::MAX);
                    format!("{} is not a whole number from {min} to {max}", quoted(text))
                })
            }
        }
    )*};
}

integers!(u8 u16 u32 u64 usize i8 i16 i32 i64);

impl Value for f64 {
    const PLACEHOLDER: &'static str = "NUMBER";
    const SHAPE: Shape = Shape::Number;

    fn parse(text: &str) -> Result<Self, String> {
        let number = text.trim().parse().ok().filter(|n: &f64| n.is_finite());
        number.ok_or_else(|| format!("{} is not a number such as 20 or 0.5", quoted(text)))
    }
}

impl Value for String {
    const PLACEHOLDER: &'static str = "NAME";

    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl Value for PathBuf {
    const PLACEHOLDER: &'static str = "PATH";

    fn parse(text: &str) -> Result<Self, String> {
        match text {
            "" => Err("the path is empty".to_owned()),
            path => Ok(path.into()),
        }
    }
}

/// Empty text is `None`.
impl<T: Value> Value for Option<T> {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;
    const SHAPE: Shape = T::SHAPE;

    fn parse(text: &str) -> Result<Self, String> {
        let given = !text.trim().is_empty();
        given.then(|| T::parse(text)).transpose()
    }

    fn parse_items(items: &[String]) -> Result<Self, String> {
        let given = !items.is_empty();
        given.then(|| T::parse_items(items)).transpose()
    }
}

impl<T: Value> Value for Vec<T> {
    const PLACEHOLDER: &'static str = T::PLACEHOLDER;
    const SHAPE: Shape = Shape::List;

    fn parse(text: &str) -> Result<Self, String> {
        Self::parse_items(&split(text))
    }

    fn parse_items(items: &[String]) -> Result<Self, String> {
        items.iter().map(|item| T::parse(item)).collect()
    }
}

/// The items between commas. A comma at the end is forgiven.
fn split(text: &str) -> Vec<String> {
    let items = text.trim().split_terminator(',');
    items.map(|item| item.trim().to_owned()).collect()
}

/// A value as the user gave it, before it has a type.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Raw {
    Text(String),
    Items(Vec<String>),
}

impl Raw {
    /// Reads the values of a flag that may be repeated: lists add up, and otherwise the last wins.
    pub(crate) fn of<'a>(shape: Shape, texts: impl IntoIterator<Item = &'a str>) -> Self {
        let texts = texts.into_iter();
        match shape {
            Shape::List => Self::Items(texts.flat_map(split).collect()),
            _ => Self::Text(texts.last().unwrap_or_default().to_owned()),
        }
    }

    pub(crate) fn parse<T: Value>(&self) -> Result<T, String> {
        match self {
            Self::Text(text) => T::parse(text),
            Self::Items(items) => T::parse_items(items),
        }
    }
}
