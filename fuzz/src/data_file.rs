//! The readers of data files. An input is a byte that picks a way to load the file, then the file.

use std::path::Path;

use super::scenario::{plan, write};

const NPY: &[u8] = b"\x93NUMPY\x01\x00\x3a\x00{'descr': '>i2', 'fortran_order': True, 'shape': (2, 1), }\0\x01\0\x02";
const SAFETENSORS: &[u8] = b"\x37\0\0\0\0\0\0\0{\"t\":{\"dtype\":\"BF16\",\"shape\":[1],\"data_offsets\":[0,2]}}\0\x40";
const TABLE: &[u8] = "Title\r\n\r\nname;Mass;unit price\r\n\"a;b\";1.234,5;−2\r\nc;0,25;3e0\r\n".as_bytes();

/// The keys of each way, with a file that it accepts.
fn ways() -> [(&'static str, Vec<u8>); 9] {
    let mut picture = Vec::new();
    let mut encoder = png::Encoder::new(&mut picture, 2, 2);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(&[1, 2, 3, 4, 5, 6][..]);
    encoder.write_header().unwrap().write_image_data(&[0, 1, 1, 0]).unwrap();
    [
        ("format = 'npy'", NPY.to_vec()),
        ("format = 'npy', dtype = 'f16'", NPY.to_vec()),
        ("format = 'safetensors'", SAFETENSORS.to_vec()),
        ("format = 'png'", picture.clone()),
        ("format = 'png', dtype = 'f32', image = '2d'", picture),
        ("format = 'csv', columns = ['mass', 'unit price']", TABLE.to_vec()),
        ("format = 'csv', dtype = 'i16'", b"# note\na,b\n1,\"2,000.0\"\n-3,true\n".to_vec()),
        ("format = 'csv'", b"\"x\" \"y\"\n\"1\" 1.5  -2\n\"2\" 3 400\n# end\n".to_vec()),
        ("format = 'npz', key = 'w'", include_bytes!("../../tests/scenarios/data/deflated.npz").to_vec()),
    ]
}

/// One for each way.
pub fn seeds(_root: &Path) -> Vec<Vec<u8>> {
    (0..).zip(ways()).map(|(way, (_, file))| [vec![way], file].concat()).collect()
}

/// Panics on a finding. Says whether the file was accepted.
pub fn run(input: &[u8]) -> bool {
    thread_local!(static KEYS: [&'static str; 9] = ways().map(|(keys, _)| keys));
    let Some((&way, file)) = input.split_first() else { return false };
    let keys = KEYS.with(|keys| keys[usize::from(way) % keys.len()]);
    write("data", file);
    plan(format!("tensors.t = {{ file = 'data', {keys} }}").as_bytes())
}
