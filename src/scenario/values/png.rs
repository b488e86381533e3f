//! PNG pictures, as `[height, width]` or `[height, width, channels]`. Floats run from 0 to 1.

use std::io::Cursor;

use png::{BitDepth, ColorType, Decoder, DecodingError, Encoder, Transformations};
use tickgraph_shader::Scalar;

use super::array::{Array, as_f64, coordinates, reserve};
use crate::scenario::problem::{Problem, Result, refuse};

/// As `scalar` if that is a float type. With `alpha`, an RGB picture gets an opaque fourth channel.
pub fn read(file: &[u8], scalar: Option<Scalar>, alpha: bool) -> Result<Array> {
    let mut decoder = Decoder::new(Cursor::new(file));
    let header = decoder.read_header_info().map_err(Problem::invalid)?;
    let (width, height) = header.size();
    check_rows(file)
        .map_err(|error| Problem::invalid(error).about(format!("its header promises {width} × {height} pixels")))?;
    let is_colour = matches!(header.color_type, ColorType::Rgb | ColorType::Indexed);
    decoder.set_transformations(if alpha && is_colour { Transformations::ALPHA } else { Transformations::EXPAND });
    let mut reader = decoder.read_info().map_err(Problem::invalid)?;
    let (colour, depth) = reader.output_color_type();
    let mut shape = vec![height.into(), width.into()];
    if colour.samples() > 1 {
        shape.push(colour.samples() as u64);
    }
    let (stored, white) = if depth == BitDepth::Sixteen { (Scalar::U16, 65535.0) } else { (Scalar::U8, 255.0) };
    let mut bytes = reserve(stored.size(), &shape)?;
    bytes.resize(reader.output_buffer_size().unwrap_or(0), 0);
    reader.next_frame(&mut bytes).map_err(Problem::invalid)?;
    let mut array = Array { scalar: stored, shape, bytes };
    array.swap_byte_order();
    match scalar.filter(|scalar| scalar.is_float()) {
        Some(float) => Array::collect(float, array.shape.clone(), array.values().map(|v| (as_f64(&v) / white).into())),
        None => Ok(array),
    }
}

/// Decodes a row at a time and keeps none. Nothing else shows that the data are all there, as they inflate so much.
fn check_rows(file: &[u8]) -> Result<(), DecodingError> {
    let mut reader = Decoder::new(Cursor::new(file)).read_info()?;
    while reader.next_row()?.is_some() {}
    Ok(())
}

/// The size and colours of a picture of this shape.
pub fn picture(shape: &[u64]) -> Result<(u32, u32, ColorType)> {
    let colour = match shape {
        [_, _] | [_, _, 1] => ColorType::Grayscale,
        [_, _, 2] => ColorType::GrayscaleAlpha,
        [_, _, 3] => ColorType::Rgb,
        [_, _, 4] => ColorType::Rgba,
        _ => refuse!("a PNG needs shape [height, width] or [height, width, 1 to 4 channels], not {shape:?}"),
    };
    match (shape[1].try_into(), shape[0].try_into()) {
        (Ok(width @ 1..), Ok(height @ 1..)) => Ok((width, height, colour)),
        _ => refuse!("the sides of a PNG are from 1 to {}, and the shape is {shape:?}", u32::MAX),
    }
}

/// 16 bits a channel for `u16`, and otherwise 8. Floats are clamped.
pub fn write(array: Array) -> Result<Vec<u8>> {
    let (width, height, colour) = picture(&array.shape)?;
    let mut pixels = if array.scalar.is_float() {
        if let Some(index) = array.values().position(|value| as_f64(&value).is_nan()) {
            refuse!("element {:?} is nan, which has no colour", coordinates(index as u64, &array.shape));
        }
        let bytes = array.values().map(|value| (as_f64(&value) * 255.0).round() as u8).collect();
        Array { scalar: Scalar::U8, shape: array.shape, bytes }
    } else {
        let scalar = if array.scalar == Scalar::U16 { Scalar::U16 } else { Scalar::U8 };
        array.convert(scalar)?
    };
    pixels.swap_byte_order();
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, width, height);
    encoder.set_color(colour);
    encoder.set_depth(if pixels.scalar == Scalar::U16 { BitDepth::Sixteen } else { BitDepth::Eight });
    let mut writer = encoder.write_header().map_err(Problem::fault)?;
    writer.write_image_data(&pixels.bytes).and_then(|()| writer.finish()).map_err(Problem::fault)?;
    Ok(file)
}
