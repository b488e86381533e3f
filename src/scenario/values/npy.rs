//! NumPy's `.npy` files.

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};
use tickgraph_shader::Scalar;

use super::array::{Array, count, reserve, strided};
use crate::scenario::problem::{Problem, Result, refuse};

/// As in NumPy, whose headers take about a hundred.
const HEADER_BYTES: u32 = 10_000;

/// Reads either order and either endianness. Booleans become `u8`.
pub fn read(mut file: Vec<u8>) -> Result<Array> {
    check_header(&file)?;
    let mut data = &file[..];
    let header = NpyHeader::from_reader(&mut data).map_err(|error| Problem::invalid(error).about("bad header"))?;
    let dtype = header.dtype();
    let DType::Plain(kind) = &dtype else { refuse!("its dtype {} is not one number", dtype.descr()) };
    let letter = if kind.type_char() == TypeChar::Bool { "u" } else { kind.type_char().to_str() };
    let matches = |scalar: &&Scalar| scalar.name().starts_with(letter) && scalar.size() == kind.size_field();
    let Some(&scalar) = Scalar::ALL.iter().find(matches) else {
        refuse!("its dtype {} is not a bool, an integer or a float of up to 64 bits", dtype.descr())
    };
    let shape = header.shape().to_vec();
    let size = scalar.size() as usize;
    let promised = u128::from(count(&shape)?) * size as u128;
    if promised != data.len() as u128 {
        refuse!("its header promises {promised} bytes, for shape {shape:?} of {scalar}, and {} follow", data.len());
    }
    let bytes = match header.order() {
        Order::C => {
            file.drain(..file.len() - data.len());
            file
        }
        Order::Fortran => row_major(data, size, &shape, header.strides())?,
    };
    let mut array = Array { scalar, shape, bytes };
    if kind.endianness() == Endianness::Big {
        array.swap_byte_order();
    }
    Ok(array)
}

/// npyz trusts a header: it allocates the stated length, parses any nesting and multiplies the sides unchecked.
fn check_header(file: &[u8]) -> Result<()> {
    let (length, rest) = match file.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        Some([_, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => refuse!("it does not start as a .npy file does"),
    };
    let Some(header) = rest.get(..length as usize) else {
        refuse!("its header claims {length} bytes, and {} follow", rest.len())
    };
    let header = String::from_utf8_lossy(header);
    if header.matches(['{', '(', '[']).count() > 2 {
        refuse!("it holds records; save each field as an array of its own, and load them with `members`");
    }
    if length > HEADER_BYTES {
        refuse!("its header has {length} bytes; the limit is {HEADER_BYTES}");
    }
    // With one pair of parentheses and no other bracket, these are the only sides that npyz can find.
    let has_one_of_each = header.matches('(').count() == 1 && header.matches('{').count() == 1;
    let sides = match header.split(['(', ')']).collect::<Vec<_>>()[..] {
        [_, sides, _] if has_one_of_each => sides,
        _ => refuse!("its header has no shape in parentheses"),
    };
    let sides = sides.split(',').map(str::trim);
    let sides: Result<Vec<u64>, _> = sides.filter(|side| !side.is_empty()).map(str::parse).collect();
    count(&sides.map_err(|error| Problem::invalid(error).about("bad shape in its header"))?).map(drop)
}

/// Reorders numbers of `size` bytes, which lie `strides` apart along each axis.
fn row_major(data: &[u8], size: usize, shape: &[u64], strides: &[u64]) -> Result<Vec<u8>> {
    let element = |index| &data[strided(index, shape, strides) as usize * size..][..size];
    let mut bytes = reserve(size as u64, shape)?;
    bytes.extend((0..(data.len() / size) as u64).flat_map(element));
    Ok(bytes)
}

pub fn write(array: &Array) -> Result<Vec<u8>> {
    let order = if array.scalar.size() == 1 { '|' } else { '<' };
    let kind = format!("{order}{}{}", &array.scalar.name()[..1], array.scalar.size());
    let options = WriteOptions::new_header_only().dtype(DType::Plain(kind.parse().map_err(Problem::fault)?));
    let mut file = options.shape(&array.shape).writer(Vec::new()).write_header_only().map_err(Problem::fault)?;
    file.extend(&array.bytes);
    Ok(file)
}
