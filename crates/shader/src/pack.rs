//! Lays values out as a shader's block expects them.

use crate::error::nearest;
use crate::limits::{self, MAX_PACKED_BYTES};
use crate::{Key, Member, Result, Scalar, ShaderError, Type, Value, ValueError};

impl Type {
    /// The [`size`](Self::size) bytes of `value` as this type, with zeros for padding.
    ///
    /// A struct needs a value for each member but a runtime array. A matrix takes a list of columns, or one flat list
    /// column by column, whichever way it is stored. An address or a `uvec2` takes a `u64`. Numbers convert as in
    /// [`ScalarBytes::encode`](crate::ScalarBytes::encode).
    ///
    /// ```
    /// # use tickgraph_shader::{Member, Scalar, Type, Value};
    /// let member = |name: &str, offset, scalar| Member { name: name.into(), offset, ty: Type::Scalar(scalar) };
    /// let members = vec![member("flag", 0, Scalar::U8), member("count", 2, Scalar::U16)];
    /// let block = Type::Struct { name: "Push".into(), members };
    ///
    /// let value = Value::Members(vec![("count".into(), 7.into()), ("flag".into(), true.into())]);
    /// assert_eq!(block.pack(&value)?, [1, 0, 7, 0]);
    /// # Ok::<(), tickgraph_shader::ShaderError>(())
    /// ```
    pub fn pack(&self, value: &Value) -> Result<Vec<u8>> {
        let size = self.size();
        limits::check(format_args!("the size in bytes of `{self}`"), size, MAX_PACKED_BYTES)?;
        let pack_as = |ty: &Type| {
            let mut bytes = vec![0; size as usize];
            write(ty, value, &|| ty.to_string(), 0, &mut bytes).map(|()| bytes)
        };
        // A value may also spell out the compiler's wrappers, but errors speak of the source.
        match self.without_wrappers() {
            Some(declared) => pack_as(&declared).or_else(|error| pack_as(self).map_err(|_| error)),
            None => pack_as(self),
        }
    }
}

/// Spells out where we are. Constants can change every tick, so this only runs for an error.
type Path<'a> = &'a dyn Fn() -> String;

fn write(ty: &Type, value: &Value, path: Path, offset: u64, bytes: &mut [u8]) -> Result {
    match (ty, value) {
        (Type::Scalar(scalar), _) => write_scalar(*scalar, value, path, offset, bytes),
        (Type::Address, Value::Int(_)) | (Type::Vector { scalar: Scalar::U32, len: 2 }, Value::Int(_)) => {
            write_scalar(Scalar::U64, value, path, offset, bytes)
        }
        (Type::Struct { members, .. }, Value::List(items)) => {
            if items.len() > members.len() {
                return Err(wrong_length(ty, members.len() as u64, items, path));
            }
            let values: Vec<_> = (0..members.len()).map(|position| items.get(position)).collect();
            write_members(members, &values, path, offset, bytes)
        }
        (Type::Struct { members, .. }, Value::Members(entries)) => {
            let mut values = vec![None; members.len()];
            for (key, value) in entries {
                values[find_member(members, key, path)?] = Some(value);
            }
            write_members(members, &values, path, offset, bytes)
        }
        (&Type::Matrix { columns, rows, .. }, Value::List(items))
            if items.first().is_some_and(|item| !matches!(item, Value::List(_))) =>
        {
            let entries = u64::from(columns) * u64::from(rows);
            if items.len() as u64 != entries {
                return Err(wrong_length(ty, entries, items, path));
            }
            let columns = items.chunks(rows as usize).map(|column| Value::List(column.to_vec())).collect();
            write(ty, &Value::List(columns), path, offset, bytes)
        }
        // Only the rows of a matrix that is not square can be told from its columns.
        (&Type::Matrix { scalar, columns, rows, stride, row_major, row_first: true }, Value::List(items))
            if rows != columns && items.len() == rows as usize =>
        {
            let row_major = !row_major;
            let transposed = Type::Matrix { scalar, columns: rows, rows: columns, stride, row_major, row_first: false };
            write(&transposed, value, path, offset, bytes)
        }
        (Type::Vector { .. } | Type::Matrix { .. } | Type::Array { .. }, Value::List(items)) => {
            ty.with_items(|item_type, len, stride| {
                if items.len() as u64 != len {
                    return Err(wrong_length(ty, len, items, path));
                }
                for (index, item) in (0..len).zip(items) {
                    let offset = offset.saturating_add(index.saturating_mul(stride));
                    write(item_type, item, &|| ty.item_path(&path(), index), offset, bytes)?;
                }
                Ok(())
            })
        }
        _ => {
            let expected = match ty {
                Type::Address => "a device address".to_owned(),
                Type::Struct { .. } => format!("the members of {ty}"),
                _ => format!("a list for {ty}"),
            };
            Err(ShaderError::Value { path: path(), error: ValueError::Kind { expected, found: value.summary() } })
        }
    }
}

fn write_scalar(scalar: Scalar, value: &Value, path: Path, offset: u64, bytes: &mut [u8]) -> Result {
    let bits = scalar.bits(value).map_err(|error| ShaderError::Value { path: path(), error })?;
    let end = offset.saturating_add(scalar.size());
    let limit = bytes.len() as u64;
    // Only a type built by hand, with a stride below its element's size, can reach past its own end.
    if end > limit {
        return Err(ShaderError::Limit { what: format!("the end of `{}`", path()), value: end, limit });
    }
    bytes[offset as usize..end as usize].copy_from_slice(&bits.to_le_bytes()[..scalar.size() as usize]);
    Ok(())
}

/// `values` has an entry for each member.
fn write_members(members: &[Member], values: &[Option<&Value>], path: Path, offset: u64, bytes: &mut [u8]) -> Result {
    let is_missing = |at: usize| values[at].is_none() && !matches!(members[at].ty, Type::Array { len: None, .. });
    if (0..members.len()).any(is_missing) {
        let given = describe(members, |position| values[position].is_some());
        return Err(ShaderError::MissingMembers { parent: path(), missing: describe(members, is_missing), given });
    }
    for (position, member) in members.iter().enumerate() {
        if let Some(value) = values[position] {
            write(&member.ty, value, &|| member.path(&path(), position), offset.saturating_add(member.offset), bytes)?;
        }
    }
    Ok(())
}

fn find_member(members: &[Member], key: &Key, path: Path) -> Result<usize> {
    let position = match key {
        Key::Name(name) => members.iter().position(|member| !name.is_empty() && member.name == *name),
        Key::Position(position) => Some(*position as usize).filter(|position| *position < members.len()),
    };
    position.ok_or_else(|| {
        let nearest = nearest(key, members.iter().map(|member| member.name.as_str()));
        ShaderError::UnknownMember { parent: path(), key: key.clone(), available: describe(members, |_| true), nearest }
    })
}

fn describe(members: &[Member], wanted: impl Fn(usize) -> bool) -> Vec<String> {
    let describe = |(position, member): (usize, &Member)| match member.name.as_str() {
        "" => format!("#{position} ({})", member.ty),
        name => format!("`{name}` ({})", member.ty),
    };
    members.iter().enumerate().filter(|(position, _)| wanted(*position)).map(describe).collect()
}

fn wrong_length(ty: &Type, expected: u64, items: &[Value], path: Path) -> ShaderError {
    let error = ValueError::Length { ty: ty.to_string(), expected, found: items.len() as u64 };
    ShaderError::Value { path: path(), error }
}
