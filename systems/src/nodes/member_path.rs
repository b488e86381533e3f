//! Paths such as `inner.list[1]`, which name a member at any depth among the values of a block.

use tickgraph_shader::{Key, Value};

/// No block that takes values is long enough for more addresses than this. A higher index is no index, but a name.
const MOST_ITEMS: usize = 1 << 16;
/// A deeper path is taken for one name, so that it cannot make a value that overflows the stack.
const MOST_STEPS: usize = 64;

/// The member of the block itself that `path` is, or lies in.
pub(crate) fn root(path: &Key) -> Key {
    split(path).0
}

/// The value at `path` among `members`. What is missing on the way is added, and starts as 0.
pub(crate) fn value_at<'a>(members: &'a mut Vec<(Key, Value)>, path: &Key) -> &'a mut Value {
    let (root, steps) = split(path);
    steps.into_iter().fold(member(members, root), inside)
}

fn split(path: &Key) -> (Key, Vec<&str>) {
    let Key::Name(name) = path else { return (path.clone(), Vec::new()) };
    match name.split(['.', '[']).collect::<Vec<_>>().split_first() {
        Some((first, rest)) if (1..=MOST_STEPS).contains(&rest.len()) => (key(first), rest.to_vec()),
        _ => (path.clone(), Vec::new()),
    }
}

fn key(step: &str) -> Key {
    step.parse().map_or_else(|_| step.into(), Key::Position)
}

fn member(members: &mut Vec<(Key, Value)>, key: Key) -> &mut Value {
    let position = members.iter().rposition(|(own, _)| *own == key).unwrap_or_else(|| {
        members.push((key, Value::Int(0)));
        members.len() - 1
    });
    &mut members[position].1
}

/// `step` is a name, or an index with its closing bracket.
fn inside<'a>(value: &'a mut Value, step: &str) -> &'a mut Value {
    let index =
        step.strip_suffix(']').and_then(|digits| digits.parse().ok()).filter(|&index: &usize| index < MOST_ITEMS);
    match (&*value, index) {
        (Value::List(_), Some(_)) | (Value::Members(_), None) => {}
        (_, Some(_)) => *value = Value::List(Vec::new()),
        (_, None) => *value = Value::Members(Vec::new()),
    }
    match (value, index) {
        (Value::List(items), Some(index)) => {
            items.resize(items.len().max(index + 1), Value::Int(0));
            &mut items[index]
        }
        (Value::Members(members), _) => member(members, key(step)),
        (other, _) => other,
    }
}
