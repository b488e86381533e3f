//! Finds the binding of the shader that each of an algorithm's keys stands for.
//!
//! Of two keys for one variable the later wins, so that it can be bound anew. Two variables that share a binding cannot
//! have a tensor each.

use smallvec::{SmallVec, smallvec};
use tickgraph_shader::{Binding, Key};

use super::arguments::{Arguments, Given};
use crate::Result;
use crate::error::mismatch;
use crate::warnings::Warner;

/// What is given for each of the shader's bindings, and under which key.
pub(super) type Assigned<'a> = SmallVec<[Option<&'a (Key, Given)>; 8]>;

pub(super) fn assign<'a>(declared: &[Binding], arguments: &'a Arguments, warner: Warner) -> Result<Assigned<'a>> {
    let given = &arguments.bindings;
    // A list that is just long enough for the bindings that the shader uses leaves out the others.
    let skips_unused = given.len() == declared.iter().filter(|binding| binding.used).count()
        && given.iter().all(|(key, _)| matches!(key, Key::Position(position) if (*position as usize) < given.len()));

    let mut assigned: Assigned<'a> = smallvec![None; declared.len()];
    for (nth, entry @ (key, _)) in given.iter().enumerate() {
        let index = find(declared, key, skips_unused)?;
        if assigned[index].replace(entry).is_some() && !declared[index].variables.is_empty() {
            let is_here = |key| find(declared, key, skips_unused).is_ok_and(|other| other == index);
            // Only the last key for a binding has any effect.
            if !given[nth + 1..].iter().any(|(later, _)| is_here(later)) {
                let earlier = given[..nth].iter().filter(|(earlier, _)| is_here(earlier));
                check_aliases(&declared[index], earlier, entry, arguments, warner)?;
            }
        }
    }
    Ok(assigned)
}

fn find(declared: &[Binding], key: &Key, skips_unused: bool) -> Result<usize> {
    match key {
        Key::Position(position) => {
            let index = (0..declared.len()).filter(|&i| declared[i].used || !skips_unused).nth(*position as usize);
            index.ok_or_else(|| mismatch(listed(declared), format!("{} are bound", u64::from(*position) + 1)))
        }
        Key::Name(name) => {
            let mut named = (0..declared.len()).filter(|&i| declared[i].names.iter().any(|known| known == name));
            match (named.next(), named.next()) {
                (Some(index), None) => Ok(index),
                (None, _) => Err(mismatch(listed(declared), format!("`{name}` is bound"))),
                _ => Err(mismatch(listed(declared), format!("more than one of them goes by `{name}`"))),
            }
        }
    }
}

fn listed(declared: &[Binding]) -> String {
    let describe = |binding: &Binding| {
        let others = binding.variables.iter().skip(1).filter_map(|variable| variable.names.first());
        match others.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" and ") {
            others if others.is_empty() => binding.to_string(),
            others => format!("{binding} with {others} at the same binding"),
        }
    };
    if declared.is_empty() {
        "no bindings".into()
    } else {
        declared.iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}

/// Checks that no variable of `binding` was last given something else than the `last` key, which they all get.
fn check_aliases<'a>(
    binding: &Binding,
    earlier: impl DoubleEndedIterator<Item = &'a (Key, Given)> + Clone,
    last: &'a (Key, Given),
    arguments: &Arguments,
    warner: Warner,
) -> Result {
    if matches!(last.0, Key::Position(_)) && binding.aliases().nth(1).is_none() {
        return Ok(());
    }
    for variable in binding.variables.iter().filter(|variable| variable.used) {
        let is_named = |key: &Key| matches!(key, Key::Name(name) if variable.names.iter().any(|known| known == name));
        let own = earlier.clone().rfind(|(key, _)| is_named(key) || matches!(key, Key::Position(_)));
        let Some(own) = own.filter(|own| !is_named(&last.0) && !arguments.are_same(&own.1, &last.1)) else { continue };

        let [first, second] = [own, last].map(|(key, _)| key);
        let [lost, kept] = [own, last].map(|(_, given)| arguments.describe(given));
        let shader = format!("{first} and {second} at one binding (set {}, binding {})", binding.set, binding.binding);
        let advice = "give each its own `binding` in the shader, or bind the same tensor to both";
        let error = mismatch(shader, format!("{lost} is bound to {first} and {kept} to {second}; {advice}"));
        // A position stands for the whole binding too, so with one the later key may be meant to replace the earlier.
        if let (Key::Name(_), Key::Name(_)) = (&own.0, &last.0) {
            return Err(error);
        }
        warner.warn(error);
    }
    Ok(())
}
