//! Sees through the structs that compilers wrap around the types of the source.
//!
//! | Compiler | Wraps | In |
//! |---|---|---|
//! | naga | The struct of a block | A struct with no name, as its only member |
//! | naga | A uniform matrix with two rows | A member for each column, in a struct named `std140_…` |
//! | Slang | An array, and some matrices | A struct named `_Array_…` or `_MatrixStorage_…`, as its member `data` |
//!
//! Every number keeps its offset and its type.

use crate::{Member, Type};

const NAGA_UNIFORM: &str = "std140_";
const SLANG_ARRAY: &str = "_Array_";
const SLANG_MATRIX: &str = "_MatrixStorage_";

impl Type {
    /// This block as the shader's source declares it, or `None` if its compiler has wrapped nothing.
    pub fn without_wrappers(&self) -> Option<Self> {
        if let Self::Struct { name, members } = self
            && let [Member { name: member, offset: 0, ty: inner @ Self::Struct { .. } }] = &members[..]
            && name.is_empty()
            && member.is_empty()
        {
            return Some(match unwrap(inner) {
                unwrapped @ Self::Struct { .. } => unwrapped,
                // A block stays a struct.
                ty => {
                    Self::Struct { name: String::new(), members: vec![Member { name: String::new(), offset: 0, ty }] }
                }
            });
        }
        has_wrapper(self).then(|| unwrap(self))
    }
}

fn has_wrapper(ty: &Type) -> bool {
    match ty {
        Type::Array { element, .. } => has_wrapper(element),
        Type::Struct { name, members } => {
            [NAGA_UNIFORM, SLANG_ARRAY, SLANG_MATRIX].iter().any(|prefix| name.starts_with(prefix))
                || members.iter().any(|member| has_wrapper(&member.ty))
        }
        _ => false,
    }
}

fn unwrap(ty: &Type) -> Type {
    let (name, members) = match ty {
        &Type::Array { ref element, len, stride } => {
            return Type::Array { element: Box::new(unwrap(element)), len, stride };
        }
        Type::Struct { name, members } => (name, members),
        _ => return ty.clone(),
    };
    let members: Vec<_> =
        members.iter().map(|it| Member { name: it.name.clone(), offset: it.offset, ty: unwrap(&it.ty) }).collect();

    if let Some(name) = name.strip_prefix(NAGA_UNIFORM) {
        let members = join_columns(&members);
        return match &members[..] {
            [only] if only.name.is_empty() && only.offset == 0 => only.ty.clone(),
            _ => Type::Struct { name: name.to_owned(), members },
        };
    }
    match &members[..] {
        [Member { offset: 0, ty, .. }] if name.starts_with(SLANG_ARRAY) => ty.clone(),
        [Member { offset: 0, ty, .. }] if name.starts_with(SLANG_MATRIX) => {
            slang_matrix(name, ty).unwrap_or(ty.clone())
        }
        _ => Type::Struct { name: name.clone(), members },
    }
}

/// The matrix that an array of vectors stands for. The name of its wrapper says whether those are columns.
fn slang_matrix(wrapper: &str, vectors: &Type) -> Option<Type> {
    let Type::Array { element, len: Some(count @ 1..=4), stride } = vectors else { return None };
    let Type::Vector { scalar, len } = **element else { return None };
    let row_major = !wrapper.contains("ColMajor");
    let [columns, rows] = if row_major { [len, *count as u32] } else { [*count as u32, len] };
    Some(Type::Matrix { scalar, columns, rows, stride: (*stride).try_into().ok()?, row_major, row_first: true })
}

/// Makes one matrix `m` of each run of members `m_col0`, `m_col1` and so on. That of `col0` and so on has no name.
fn join_columns(mut members: &[Member]) -> Vec<Member> {
    let mut joined = Vec::new();
    while let Some(first) = members.first() {
        let (member, count) = leading_matrix(members).unwrap_or_else(|| (first.clone(), 1));
        joined.push(member);
        members = &members[count..];
    }
    joined
}

/// The matrix whose columns `members` start with, and how many those are.
fn leading_matrix(members: &[Member]) -> Option<(Member, usize)> {
    let first = members.first()?;
    let stem = first.name.strip_suffix("col0")?;
    let Type::Vector { scalar, len: rows @ 2 } = first.ty else { return None };
    let stride = first.ty.size();
    let is_column = |&(index, member): &(u64, &Member)| {
        member.name == format!("{stem}col{index}")
            && member.ty == first.ty
            && Some(member.offset) == first.offset.checked_add(index * stride)
    };
    let count = (0..4).zip(members).take_while(is_column).count();
    let (columns, stride) = (count as u32, stride as u32);
    let ty = Type::Matrix { scalar, columns, rows, stride, row_major: false, row_first: false };
    let name = stem.strip_suffix('_').unwrap_or(stem).to_owned();
    (count > 1).then_some((Member { name, offset: first.offset, ty }, count))
}
