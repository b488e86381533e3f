//! Steps and operations: tables in which one key says what they are.
//!
//! The first such key in a table decides. So `{ fill = "a", value = 0 }` is a fill, and `{ write = "a", fill = 0 }` a
//! write.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::*;
use crate::scenario::problem::{Problem, Result, distance, refuse};

/// Declares an enum with a variant for each of the keys that say what a table is.
macro_rules! actions {
    ($(#[$meta:meta])* $name:ident { $($key:literal => $variant:ident($table:ty),)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Deserialize, JsonSchema)]
        #[schemars(untagged)]
        pub enum $name {
            $(#[serde(rename = $key)] $variant(Box<$table>),)*
        }

        impl $name {
            const KEYS: &[&str] = &[$($key),*];
        }
    };
}

actions! {
    /// One thing that the host does.
    Step {
        "run" => Run(Run),
        "write" => Write(Write),
        "expect" => Expect(Expect),
        "save" => Save(Save),
        "print" => Print(Print),
        "resize" => Resize(Resize),
        "change" => Change(Change),
        "destroy" => Destroy(Destroy),
        "repeat" => Repeat(Repeat),
        "save_checkpoint" => SaveCheckpoint(SaveCheckpoint),
        "load_checkpoint" => LoadCheckpoint(LoadCheckpoint),
    }
}

actions! {
    /// One thing that the device does.
    Op {
        "dispatch" => Dispatch(Dispatch),
        "copy" => Copy(CopyOp),
        "fill" => Fill(Fill),
        "upload" => Upload(Upload),
        "download" => Download(Download),
        "swap" => Swap(Swap),
        "repeat" => Loop(Loop),
    }
}

impl Step {
    /// Whether it changes what the scenario has declared, and not only values.
    pub fn is_edit(&self) -> bool {
        matches!(self, Self::Resize(_) | Self::Change(_) | Self::Destroy(_))
    }
}

impl Repeat {
    /// How often its list of steps is taken. With an `index`, the list already holds every turn, one after another.
    pub fn passes(&self) -> u64 {
        if self.index.is_some() { 1 } else { self.repeat }
    }
}

/// Wraps each step and operation as `{ its key = itself }`, which is how serde reads an enum without losing places.
pub fn tag_actions(root: &mut Spanned<DeValue>) -> Result<()> {
    let DeValue::Table(root) = root.get_mut() else { return Ok(()) };
    if let Some(DeValue::Table(sequences)) = root.get_mut("sequences").map(Spanned::get_mut) {
        for (_, sequence) in sequences.iter_mut() {
            if let DeValue::Table(sequence) = sequence.get_mut() {
                tag_lists(sequence)?;
            }
        }
    }
    tag_lists(root)
}

/// Tags the items of the table's `steps` and `ops`, and those of the groups among them.
fn tag_lists(parent: &mut DeTable) -> Result<()> {
    for (list, what, keys) in [("steps", "step", Step::KEYS), ("ops", "operation", Op::KEYS)] {
        let Some(DeValue::Array(items)) = parent.get_mut(list).map(Spanned::get_mut) else { continue };
        for item in items.iter_mut() {
            let span = item.span();
            let DeValue::Table(table) = item.get_mut() else {
                refuse!(at span, "each {what} is a table, such as {{ {} = \"name\" }}", keys[0])
            };
            let Some(tag) = table.keys().find(|key| keys.contains(&key.get_ref().as_ref())).cloned() else {
                return Err(missing_tag(table, what, keys).at(span));
            };
            tag_lists(table)?;
            // The key's line says more than `[[steps]]` does.
            let span = tag.span().start..table[&tag].span().end.max(tag.span().end);
            let inner = Spanned::new(span.clone(), DeValue::Table(std::mem::take(table)));
            *item = Spanned::new(span, DeValue::Table([(tag, inner)].into_iter().collect()));
        }
    }
    Ok(())
}

/// Explains a table that has none of the `tags`. It blames the key that is nearest to one of them.
fn missing_tag(table: &DeTable, what: &str, tags: &[&str]) -> Problem {
    let nearest = table.keys().min_by_key(|key| tags.iter().map(|tag| distance(key.get_ref(), tag)).min());
    let Some(key) = nearest else { return Problem::invalid(format!("this {what} is empty")) };
    let problem = if ["ops", "until", "steps", "index"].contains(&key.get_ref().as_ref()) {
        Problem::invalid(format!("a group of {what}s needs `repeat`: how many times, or at most how many"))
    } else {
        let hint = format!("each {what} needs one of those keys, to say what it does");
        Problem::unknown(what, key.get_ref(), tags).note(hint)
    };
    problem.at(key.span())
}

tables! {
    /// Runs sequences.
    Run {
        /// The sequences to run together.
        pub run: Many<String>,
        /// In how many ticks. The default is 1.
        pub ticks: Option<u64>,
        /// Part of the message of the error that the run must end with.
        pub error: Option<Placed<String>>,
    }

    /// A host write.
    Write {
        /// The tensor.
        pub write: Name,
    } + part + source(data)

    /// Checks a tensor's values, or the state of anything named.
    Expect {
        /// A tensor, an algorithm or a sequence.
        pub expect: Name,
        /// Another tensor that holds the expected values.
        pub tensor: Option<Placed<ViewOrName>>,
        /// The absolute tolerance.
        pub atol: Option<Placed<f64>>,
        /// The tolerance relative to the expected value.
        pub rtol: Option<Placed<f64>>,
        /// How many representable values away an element may be.
        pub ulp: Option<u64>,
        /// The limit on the root of the mean squared difference.
        pub rmse: Option<Placed<f64>>,
        /// A bound on every element.
        pub less_than: Option<Number>,
        /// A bound on every element.
        pub at_most: Option<Number>,
        /// A bound on every element.
        pub greater_than: Option<Number>,
        /// A bound on every element.
        pub at_least: Option<Number>,
        /// What a NaN does.
        #[serde(default)]
        pub nan: NanRule,
        /// Whether it has not been destroyed.
        pub live: Option<bool>,
        /// Part of the message of the error that it must have failed with.
        pub error: Option<Placed<String>>,
    } + part + source(values)

    /// Writes a tensor to a file, whole or not at all.
    Save {
        /// The tensor.
        pub save: Name,
        /// Whether to add a row to a CSV file, or a frame to a PNG or .pvd file. Each run starts the file afresh.
        #[serde(default)]
        pub append: bool,
        /// The colours that a PNG file shows the values in.
        pub colormap: Option<Colormap>,
        /// The values at the two ends of the colormap. The default is the least and the greatest.
        #[schemars(with = "Option<[f64; 2]>")]
        pub range: Option<Placed<Vec<f64>>>,
    } + part + file

    /// Prints a tensor.
    Print {
        /// The tensor.
        pub print: Name,
    } + part

    /// Gives a tensor another shape. It keeps its first elements, and new ones are zero.
    Resize {
        /// The tensor.
        pub resize: Name,
        /// The new shape.
        pub shape: Sides,
    }

    /// Changes an algorithm, a sequence or the clock for later runs.
    Change {
        /// The algorithm, the sequence or the clock's tensor.
        pub change: Name,
        /// Bindings that replace the algorithm's.
        pub bind: Option<Placed<Literal>>,
        /// Operations that replace the sequence's.
        pub ops: Option<Vec<Placed<Op>>>,
        /// A time step that replaces the clock's.
        pub step: Option<Placed<f64>>,
    } + dispatch

    /// Destroys tensors, algorithms or sequences. A tensor keeps its final values.
    Destroy {
        /// Their names.
        pub destroy: Many<String>,
    }

    /// Takes a group of steps several times.
    Repeat {
        /// How many times; with `until`, at most how many.
        pub repeat: u64,
        /// A tensor or view of one u32. The group ends at the first turn that starts with it not 0.
        pub until: Option<Placed<ViewOrName>>,
        /// The name of a parameter that counts the times from 0.
        pub index: Option<Name>,
        /// The steps.
        pub steps: Vec<Placed<Step>>,
    }

    /// Writes all tensors, the clock and the place among the steps to a file, whole or not at all.
    SaveCheckpoint {
        /// The file.
        pub save_checkpoint: Placed<String>,
    }

    /// Gives all tensors and the clock the values in a checkpoint.
    LoadCheckpoint {
        /// The file.
        pub load_checkpoint: Placed<String>,
        /// Whether to go on after the step that saved the file, or with the next step if there is no file.
        #[serde(default)]
        pub resume: bool,
    }

    /// Runs an algorithm, with values that replace its own for this dispatch.
    Dispatch {
        /// The algorithm.
        pub dispatch: Name,
    } + dispatch

    /// Copies between tensors, views or images.
    CopyOp {
        /// The source.
        pub copy: Placed<ViewOrName>,
        /// One or more targets.
        pub to: Many<ViewOrName>,
    }

    /// Sets every element on the device.
    Fill {
        /// A tensor or a view.
        pub fill: Placed<ViewOrName>,
        /// The value of each element.
        pub value: Placed<Literal>,
    }

    /// Moves pending host writes to the device. It changes no result.
    Upload {
        /// Tensors or views.
        pub upload: Many<ViewOrName>,
    }

    /// Fetches values along with the run. It changes no result.
    Download {
        /// Tensors or views.
        pub download: Many<ViewOrName>,
    }

    /// Exchanges the contents of two tensors, with no copy.
    Swap {
        /// The two tensors.
        #[schemars(with = "[String; 2]")]
        pub swap: Many<String>,
    }

    /// Does a group of operations several times, with no trip to the host.
    Loop {
        /// How many times; with `until`, at most how many.
        pub repeat: u32,
        /// A tensor or view of one u32. The loop ends at the first round that starts with it not 0.
        pub until: Option<Placed<ViewOrName>>,
        /// The operations.
        pub ops: Vec<Placed<Op>>,
    }
}

/// A NaN on either side fails, is equal to another NaN, or leaves its element unchecked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NanRule {
    #[default]
    Fail,
    Equal,
    Ignore,
}
