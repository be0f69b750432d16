//! Writes structs in Thrift's binary protocol, with only the types that Jaeger's schema uses.

const STOP: u8 = 0;
const BOOL: u8 = 2;
const DOUBLE: u8 = 4;
const I32: u8 = 8;
const I64: u8 = 10;
const STRING: u8 = 11;
const STRUCT: u8 = 12;
const LIST: u8 = 15;

/// Each method adds the field with that number.
#[derive(Default)]
pub(super) struct Struct(Vec<u8>);

impl Struct {
    pub(super) fn bool(self, number: i16, value: bool) -> Self {
        self.field(BOOL, number, &[value.into()])
    }

    pub(super) fn double(self, number: i16, value: f64) -> Self {
        self.field(DOUBLE, number, &value.to_be_bytes())
    }

    pub(super) fn i32(self, number: i16, value: i32) -> Self {
        self.field(I32, number, &value.to_be_bytes())
    }

    pub(super) fn i64(self, number: i16, value: i64) -> Self {
        self.field(I64, number, &value.to_be_bytes())
    }

    pub(super) fn bytes(self, number: i16, value: impl AsRef<[u8]>) -> Self {
        let value = value.as_ref();
        self.field(STRING, number, &length(value)).append(value)
    }

    pub(super) fn nested(self, number: i16, value: Self) -> Self {
        self.field(STRUCT, number, &value.into_bytes())
    }

    pub(super) fn list(self, number: i16, items: impl IntoIterator<Item = Self>) -> Self {
        let items: Vec<_> = items.into_iter().map(Self::into_bytes).collect();
        self.field(LIST, number, &[STRUCT]).append(&length(&items)).append(&items.concat())
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.append(&[STOP]).0
    }

    fn field(self, kind: u8, number: i16, value: &[u8]) -> Self {
        self.append(&[kind]).append(&number.to_be_bytes()).append(value)
    }

    fn append(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }
}

/// The relay's limit on a request keeps every length far below 2 GiB.
fn length<T>(items: &[T]) -> [u8; 4] {
    (items.len() as i32).to_be_bytes()
}
