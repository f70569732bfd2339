//! The files of `configs/`, which the binary carries.

macro_rules! shipped {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../../configs/", $name, ".toml")))),*]
    };
}

/// Names and texts. A text's first line is a comment that says what it is for.
pub const SHIPPED: [(&str, &str); 7] = shipped![
    "timeline",
    "low-overhead",
    "compute-counters",
    "memory-counters",
    "frame-capture",
    "crash-hunt",
    "ci-gate"
];

pub const SCHEMA: &str = include_str!("../../../../configs/schema.json");
