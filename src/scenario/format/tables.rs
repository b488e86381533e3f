//! Groups of keys that several tables share.
//!
//! `#[serde(flatten)]` would lose the places of values and let unknown keys through, so a macro adds the fields.

use super::*;
use crate::scenario::problem::{Result, Span, refuse};

/// Declares tables that refuse unknown keys. Each is `Name { fields }`, and then `+ group` for each group that it has.
macro_rules! tables {
    ($($(#[$meta:meta])* $name:ident { $($fields:tt)* } $(+ $group:ident $(($list:ident))?)*)*) => {
        $(table! { $(#[$meta])* $name { $($fields)* } $(+ $group $(($list))?)* })*
    };
}

/// Adds the fields of one group at a time, and declares the struct when none is left.
macro_rules! table {
    ($(#[$meta:meta])* $name:ident { $($fields:tt)* }) => {
        #[derive(Clone, Debug, Deserialize, JsonSchema)]
        $(#[$meta])*
        #[serde(deny_unknown_fields, expecting = "a table")]
        pub struct $name { $($fields)* }
    };
    ($(#[$meta:meta])* $name:ident { $($fields:tt)* } + dispatch $($groups:tt)*) => {
        table! { $(#[$meta])* $name {
            $($fields)*
            /// Push constants, by name. A tensor's name or a view stands for its address.
            #[serde(default)]
            pub push: Values,
            /// One to three counts, or a tensor or view of three u32 that holds them.
            pub workgroups: Option<Placed<Literal>>,
        } $($groups)* }
    };
    ($(#[$meta:meta])* $name:ident { $($fields:tt)* } + part $($groups:tt)*) => {
        table! { $(#[$meta])* $name {
            $($fields)*
            /// A range of each axis, such as "1:3, 0".
            pub slice: Option<Placed<String>>,
            /// The first element, counted in row-major order.
            pub offset: Option<u64>,
            /// How many elements. The default is all the rest.
            pub len: Option<u64>,
            /// One member of each struct, such as "position.x".
            pub member: Option<Name>,
        } $($groups)* }

        impl $name {
            pub fn part(&self) -> Part<'_> {
                Part { slice: self.slice.as_ref(), offset: self.offset, len: self.len, member: self.member.as_ref() }
            }
        }
    };
    ($(#[$meta:meta])* $name:ident { $($fields:tt)* } + file $($groups:tt)*) => {
        table! { $(#[$meta])* $name {
            $($fields)*
            /// A .npy, .npz, .safetensors, .png, .csv, .tsv, .txt, .bin or .raw file. A save also takes .vti, .vtp and .pvd.
            pub file: Option<Placed<String>>,
            /// The file's format, if its extension does not say.
            pub format: Option<FileFormat>,
            /// The array's name in a .safetensors or .npz file.
            pub key: Option<Name>,
            /// The names of a CSV file's columns, or of the numbers of each point in a VTK file.
            #[serde(default)]
            pub columns: Many<String>,
            /// What separates a CSV file's cells. A space stands for any run of spaces.
            pub delimiter: Option<Placed<char>>,
            /// A CSV file's decimal mark.
            pub decimal: Option<Decimal>,
        } $($groups)* }

        impl $name {
            pub fn file(&self) -> FileKeys<'_> {
                let Self { format, ref columns, decimal, .. } = *self;
                let delimiter = self.delimiter.as_ref();
                FileKeys { path: self.file.as_ref(), format, key: self.key.as_ref(), columns, delimiter, decimal }
            }
        }
    };
    ($(#[$meta:meta])* $name:ident { $($fields:tt)* } + source($list:ident) $($groups:tt)*) => {
        table! { $(#[$meta])* $name {
            $($fields)*
            /// A list, flat or nested. For structs, a list of tables.
            pub $list: Option<Placed<Literal>>,
            /// One value for every element.
            pub fill: Option<Placed<Literal>>,
            /// Evenly spaced values.
            pub range: Option<Placed<Range>>,
            /// Seeded random draws, the same on every machine.
            pub random: Option<Placed<Random>>,
            /// For structs, a source of values for each member.
            pub members: Option<Placed<Named<Member>>>,
        } + file $($groups)* }

        impl $name {
            pub fn source(&self) -> crate::scenario::problem::Result<Option<Source<'_>>> {
                self.file().check_can_read()?;
                only_source([
                    self.$list.as_ref().map(|list| (stringify!($list), list.span(), Origin::List(list))),
                    self.fill.as_ref().map(|fill| ("fill", fill.span(), Origin::Fill(fill))),
                    self.range.as_ref().map(|range| ("range", range.span(), Origin::Range(range))),
                    self.random.as_ref().map(|random| ("random", random.span(), Origin::Random(random))),
                    self.members.as_ref().map(|members| ("members", members.span(), Origin::Members(members))),
                    self.file.as_ref().map(|file| ("file", file.span(), Origin::File(self.file()))),
                ])
            }
        }
    };
}

/// Which of a tensor's numbers a step is about.
#[derive(Clone, Copy, Default)]
pub struct Part<'a> {
    pub slice: Option<&'a Placed<String>>,
    pub offset: Option<u64>,
    pub len: Option<u64>,
    pub member: Option<&'a Name>,
}

/// A data file, and how to read or write it.
#[derive(Clone, Copy)]
pub struct FileKeys<'a> {
    pub path: Option<&'a Placed<String>>,
    pub format: Option<FileFormat>,
    pub key: Option<&'a Name>,
    pub columns: &'a [Name],
    pub delimiter: Option<&'a Placed<char>>,
    pub decimal: Option<Decimal>,
}

impl<'a> FileKeys<'a> {
    /// A `file` with no other key.
    pub fn of(path: &'a Name) -> Self {
        Self { path: Some(path), format: None, key: None, columns: &[], delimiter: None, decimal: None }
    }
}

/// Where values come from.
pub type Source<'a> = Placed<Origin<'a>>;

/// The one key of a table that gives values.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    List(&'a Placed<Literal>),
    Fill(&'a Placed<Literal>),
    Range(&'a Range),
    Random(&'a Random),
    Members(&'a Named<Member>),
    File(FileKeys<'a>),
}

/// The source that is given, if any. Each of `keys` has a name for the message that refuses two.
pub fn only_source<'a, const N: usize>(keys: [Option<(&str, Span, Origin<'a>)>; N]) -> Result<Option<Source<'a>>> {
    let mut given = keys.into_iter().flatten();
    match (given.next(), given.next()) {
        (Some((first, ..)), Some((second, span, _))) => {
            refuse!(at span, "`{first}` and `{second}` both give values; keep one")
        }
        (only, _) => Ok(only.map(|(_, span, value)| Placed { span, value })),
    }
}

/// The format of a data file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FileFormat {
    Npy,
    Npz,
    Safetensors,
    Png,
    Csv,
    Raw,
    Vti,
    Vtp,
}

/// The colours of a picture, from the lowest value to the highest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Colormap {
    Viridis,
    Magma,
    Inferno,
    Plasma,
    Turbo,
    Gray,
    BlueRed,
}

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Decimal {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

tables! {
    /// The values of one member of each struct.
    Member {} + source(data)

    /// start, start + step, and so on.
    Range {
        /// The first value. The default is 0.
        pub start: Option<Number>,
        /// The first value left out. By default, the range fills the tensor.
        pub stop: Option<Number>,
        /// The distance between values. The default is 1.
        pub step: Option<Number>,
    }

    /// Random draws from one distribution.
    Random {
        /// Floats from the first number up to, but not including, the second.
        pub uniform: Option<Distribution>,
        /// A mean and a standard deviation.
        pub normal: Option<Distribution>,
        /// Whole numbers from the first up to, but not including, the second.
        pub integer: Option<Distribution>,
        /// Which draws. Two tensors with one seed get the same.
        pub seed: u64,
    }
}

/// The two numbers that describe a distribution.
pub type Distribution = [Number; 2];
