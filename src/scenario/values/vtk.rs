//! VTK's XML files, which ParaView opens: `.vti` for a grid, `.vtp` for points, and `.pvd` for a list of those.
//!
//! The numbers follow the XML as raw blocks, each behind its length. Every name is escaped, so it stays text.

use quick_xml::escape::escape;
use tickgraph_shader::Scalar;

use super::array::{as_f64, encode, reserve};
use super::dataset::{Dataset, Geometry, PointArray};
use crate::scenario::problem::Result;

pub const COLLECTION_START: &str =
    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<VTKFile type=\"Collection\" version=\"1.0\">\n<Collection>\n";
pub const COLLECTION_END: &str = "</Collection>\n</VTKFile>\n";
const FILE_END: &str = "\n</AppendedData>\n</VTKFile>\n";

/// The line of a collection for its `nth` frame, whose `file` is relative to the collection.
pub fn collection_entry(nth: u64, file: &str) -> String {
    format!("<DataSet timestep=\"{nth}\" file=\"{}\"/>\n", escape(file))
}

/// The contents of one raw block.
enum Block<'a> {
    Array(&'a PointArray),
    /// One index for each point, counting up from this one.
    Indices(u64),
}

/// The blocks that the XML has named so far.
struct Blocks<'a> {
    points: u64,
    /// Each with its size.
    blocks: Vec<(Block<'a>, u64)>,
    size: u64,
}

impl<'a> Blocks<'a> {
    /// Adds a block, and gives the element that names it.
    fn add(&mut self, name: &str, scalar: Scalar, components: usize, block: Block<'a>) -> String {
        let offset = self.size;
        let size = self.points.saturating_mul(components as u64 * scalar.size());
        self.size = offset.saturating_add(size).saturating_add(size_of::<u64>() as u64);
        self.blocks.push((block, size));
        format!(
            "<DataArray type=\"{}\" Name=\"{}\" NumberOfComponents=\"{components}\" format=\"appended\" \
             offset=\"{offset}\"/>\n",
            type_name(scalar),
            escape(name)
        )
    }

    fn add_array(&mut self, array: &'a PointArray) -> String {
        self.add(&array.name, array.scalar, components(array), Block::Array(array))
    }
}

/// The file for a dataset, from the bytes of its selection's cover.
pub fn write(dataset: &Dataset, cover: &[u8]) -> Result<Vec<u8>> {
    let mut blocks = Blocks { points: dataset.points, blocks: Vec::new(), size: 0 };
    let xml = describe(dataset, &mut blocks);
    let mut file = reserve(1, &[blocks.size.saturating_add((xml.len() + FILE_END.len()) as u64)])?;
    file.extend(xml.as_bytes());
    for (block, size) in blocks.blocks {
        file.extend(size.to_le_bytes());
        match block {
            Block::Array(array) => write_array(&mut file, dataset, array, cover)?,
            Block::Indices(first) => file.extend((first..first + dataset.points).flat_map(u64::to_le_bytes)),
        }
    }
    file.extend(FILE_END.as_bytes());
    Ok(file)
}

/// All that comes before the blocks.
fn describe<'a>(dataset: &'a Dataset, blocks: &mut Blocks<'a>) -> String {
    // ParaView colours by the active scalars, and draws arrows and streamlines of the active vectors.
    let mut active = String::new();
    for (role, count) in [("Scalars", 1), ("Vectors", 3)] {
        if let Some(array) = dataset.arrays.iter().find(|array| components(array) == count) {
            active += &format!(" {role}=\"{}\"", escape(&array.name));
        }
    }
    let arrays: String = dataset.arrays.iter().map(|array| blocks.add_array(array)).collect();
    let data = format!("<PointData{active}>\n{arrays}</PointData>\n");
    let (kind, body) = match &dataset.geometry {
        Geometry::Grid(sides) => {
            let extent = sides.map(|side| format!("0 {}", side - 1)).join(" ");
            let grid = format!("<ImageData WholeExtent=\"{extent}\" Origin=\"0 0 0\" Spacing=\"1 1 1\">");
            ("ImageData", format!("{grid}\n<Piece Extent=\"{extent}\">\n{data}"))
        }
        Geometry::Points(coordinates) => {
            let piece = format!("<Piece NumberOfPoints=\"{0}\" NumberOfVerts=\"{0}\">", dataset.points);
            let points = blocks.add_array(coordinates);
            // Only cells are drawn, so each point is a cell too.
            let cells = blocks.add("connectivity", Scalar::I64, 1, Block::Indices(0))
                + &blocks.add("offsets", Scalar::I64, 1, Block::Indices(1));
            ("PolyData", format!("<PolyData>\n{piece}\n{data}<Points>\n{points}</Points>\n<Verts>\n{cells}</Verts>\n"))
        }
    };
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <VTKFile type=\"{kind}\" version=\"1.0\" byte_order=\"LittleEndian\" header_type=\"UInt64\">\n\
         {body}</Piece>\n</{kind}>\n<AppendedData encoding=\"raw\">\n_"
    )
}

fn write_array(file: &mut Vec<u8>, dataset: &Dataset, array: &PointArray, cover: &[u8]) -> Result<()> {
    let selection = dataset.selection;
    let size = array.scalar.size() as usize;
    let padding = (components(array) - array.columns.len()) * size;
    for point in 0..dataset.points {
        for &column in &array.columns {
            let (nth, leaf) = dataset.locate(point, column);
            if leaf.scalar == array.scalar {
                file.extend(&cover[selection.start(nth, leaf)..][..size]);
            } else {
                file.extend(encode(array.scalar, &as_f64(&selection.value(cover, nth, leaf)).into())?);
            }
        }
        file.resize(file.len() + padding, 0);
    }
    Ok(())
}

/// VTK's points and vectors have three components, so a pair gains a zero.
fn components(array: &PointArray) -> usize {
    if array.columns.len() == 2 { 3 } else { array.columns.len() }
}

fn type_name(scalar: Scalar) -> String {
    let kind = match scalar {
        _ if scalar.is_float() => "Float",
        Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64 => "Int",
        _ => "UInt",
    };
    format!("{kind}{}", scalar.size() * 8)
}
