//! The limits, durations and names of a RolloutPolicy.

use schemars::{Schema, SchemaGenerator, json_schema};

use super::{RULES, rule};

pub(in crate::api) const MAX_WAVES: usize = 32;

pub(in crate::api) fn limit(_: &mut SchemaGenerator) -> Schema {
    limit_from(0, "^(100|[1-9]?[0-9])%$")
}

pub(in crate::api) fn limit_from_one(_: &mut SchemaGenerator) -> Schema {
    limit_from(1, "^(100|[1-9][0-9]?)%$")
}

fn limit_from(least: u8, percentage: &str) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "maxLength": 16,
        RULES: [rule(
            &format!("type(self) == int ? self >= {least} : self.matches('{percentage}')"),
            &format!("must be a number from {least}, or a percentage from {least}% to 100%"),
        )],
    })
}

pub(in crate::api) fn duration(_: &mut SchemaGenerator) -> Schema {
    duration_from("0s")
}

pub(in crate::api) fn deadline(_: &mut SchemaGenerator) -> Schema {
    duration_from("1s")
}

fn duration_from(least: &str) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 32,
        RULES: [rule(
            &format!(
                "self.matches('^([0-9]{{1,6}}([.][0-9]+)?(ms|s|m|h))+$') \
                 && duration(self) >= duration('{least}') && duration(self) <= duration('8760h')"
            ),
            &format!("must be a duration from {least} to 8760h, such as 90s, 30m or 1h30m"),
        )],
    })
}

pub(in crate::api) fn wave_name(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 63,
        "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$",
        RULES: [rule("self != 'rest'", "rest is the name for the pools of no wave")],
    })
}
