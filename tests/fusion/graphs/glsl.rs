//! Writes a kernel as GLSL, and binds it.

use tickgraph::{Algorithm, Shader, Uniform, View};

use super::{Effect, Element, IMAGE_WIDTH, Index, Kernel, Operand, Place, Slot, Term, Walk};

impl Kernel {
    /// `len` is the graph's usual length.
    pub(super) fn algorithm(&self, len: u32, view: impl Fn(&Place) -> View) -> Algorithm {
        let bound = |operand: &Operand| match operand.element {
            Element::Uint | Element::Int | Element::Texel => view(&operand.place),
            _ => view(&operand.place).reinterpreted(),
        };
        let mut algorithm = Algorithm::new(Shader::glsl(self.glsl()))
            .bind_all([bound(&self.target), bound(&self.source)])
            .push("salt", self.salt)
            .push("offset", self.offset)
            .push("count", self.count())
            .workgroups(self.workgroups());
        if self.has_index(Index::Loaded) {
            algorithm = algorithm.bind(view(&Slot::Table.whole(len)));
        }
        if self.has_index(Index::PlusSpecialized) {
            algorithm = algorithm.constant("OFFSET", self.offset);
        }
        if self.is_size_specialized {
            algorithm = algorithm.constant(1, self.local);
        }
        match self.term {
            Term::Uniform => algorithm.bind(Uniform::new().set("extra", !self.salt)),
            Term::UniformTensor(slot) => algorithm.bind(view(&Place(slot, 0..1))),
            Term::Scalar(slot) => algorithm.bind(view(&slot.whole(len))),
            _ => algorithm,
        }
    }

    pub(super) fn glsl(&self) -> String {
        let [x, y, z] = self.local_size();
        let size = if self.is_size_specialized { "local_size_x_id = 1".into() } else { format!("local_size_x = {x}") };
        let mut lines = vec!["#version 450".to_owned()];
        if self.term == Term::Subgroup {
            lines.push("#extension GL_KHR_shader_subgroup_arithmetic : require".into());
        }
        lines.push(format!("layout({size}, local_size_y = {y}, local_size_z = {z}) in;"));
        lines.push("layout(push_constant) uniform Pushed { uint salt; uint offset; uint count; };".into());
        lines.extend(self.declarations());

        let mut visit = self.visit();
        if self.in_helper {
            lines.push(format!("void visit(uint i) {{\n{visit}\n}}"));
            visit = "visit(i);".into();
        }
        if self.walk == Walk::StrideWithBreak {
            visit += &format!("\nif ({} - i <= stride) break;", self.target.length("target"));
        }
        lines.push(format!("void main() {{\n{} {{\n{visit}\n}}\n}}", self.walk_header()));
        lines.join("\n")
    }

    fn declarations(&self) -> Vec<String> {
        let target = self.target.place.0;
        let is_aliased = target == self.source.place.0 || self.term == Term::Scalar(target);
        let qualifiers = |access: &str| match (self.is_qualified, is_aliased) {
            (false, _) => String::new(),
            (true, true) => format!("{access} "),
            (true, false) => format!("restrict {access} "),
        };
        let only_stores = matches!(self.effect, Effect::Store | Effect::StoreIfOdd);
        let mut lines = vec![
            self.target.declaration(0, "target", &qualifiers(if only_stores { "writeonly" } else { "" })),
            self.source.declaration(1, "source", &qualifiers("readonly")),
        ];
        let for_indices = [
            (Index::Loaded, "layout(binding = 2) buffer Table { uint table[]; };"),
            (Index::PlusSpecialized, "layout(constant_id = 0) const uint OFFSET = 0;"),
            (Index::ChangedInHelper, "void change(inout uint index) { index ^= 32u; }"),
            (Index::ReturnedByHelper, "uint same(uint index) { return index; }"),
            (Index::ChangedInGlobal, "uint cursor;\nvoid move_cursor() { cursor ^= 32u; }"),
        ];
        lines.extend(for_indices.into_iter().filter(|(index, _)| self.has_index(*index)).map(|(_, line)| line.into()));
        lines.push(match self.term {
            Term::Global => "uint visits = 7u;".into(),
            Term::Shared => format!("shared uint loaded[{}];", self.local),
            Term::Uniform | Term::UniformTensor(_) => "layout(binding = 3) uniform Extra { uint extra; };".into(),
            Term::Scalar(_) => "layout(binding = 3) buffer Extra { uint extra[]; };".into(),
            _ => String::new(),
        });
        lines
    }

    /// What comes before the block that visits position `i`.
    fn walk_header(&self) -> String {
        let len = self.target.length("target");
        let own = "uint i = gl_GlobalInvocationID.x;";
        let width = "gl_NumWorkGroups.x * gl_WorkGroupSize.x";
        let stride = |step: &str| format!("uint stride = {width};\nfor ({own} i < {len}; i += {step})");
        match self.walk {
            Walk::Unguarded => own.into(),
            Walk::Guarded => format!("{own}\nif (i < {len})"),
            Walk::Counted => format!("{own}\nif (i >= count) return;"),
            Walk::Stride | Walk::StrideWithBreak => stride("stride"),
            Walk::ClampedStride => stride(&format!("min(stride, {len} - i)")),
            Walk::DoubleStride => stride("2u * stride"),
            Walk::StridePlusPushed => stride("stride + offset"),
            Walk::Twos => {
                format!(
                    "uint first = 2u * gl_GlobalInvocationID.x;\nfor (uint i = first; i < min(first + 2u, {len}); i++)"
                )
            }
            Walk::Rows { .. } => format!("{own}\ni += gl_GlobalInvocationID.y * {width};\nif (i < {len})"),
            Walk::Layers { .. } => {
                format!(
                    "{own}\ni += (2u * gl_GlobalInvocationID.z + gl_GlobalInvocationID.y) * {width};\nif (i < {len})"
                )
            }
            Walk::LastRow { local, groups } => {
                format!("{own}\nif (i < {len} && gl_GlobalInvocationID.y == {})", local * groups - 1)
            }
        }
    }

    fn visit(&self) -> String {
        let term = match self.term {
            Term::None => String::new(),
            Term::BuiltIns => "value += gl_LocalInvocationID.x + 3u * gl_LocalInvocationIndex + 5u * gl_WorkGroupID.x \
                               + 7u * gl_WorkGroupID.y + 11u * gl_NumWorkGroups.x + 13u * gl_NumWorkGroups.y \
                               + 17u * gl_WorkGroupSize.x + 19u * gl_GlobalInvocationID.z + gl_NumWorkGroups.z;"
                .into(),
            Term::Lengths => {
                format!("value += {} + 3u * {};", self.target.length("target"), self.source.length("source"))
            }
            Term::Global => "visits += 1u;\nvalue += visits;".into(),
            Term::Shared => "loaded[gl_LocalInvocationID.x] = value;\nbarrier();\n\
                             value += loaded[(gl_LocalInvocationID.x + 1u) % gl_WorkGroupSize.x];"
                .into(),
            Term::Subgroup => "value += subgroupAdd(value);".into(),
            Term::Uniform | Term::UniformTensor(_) => "value += extra;".into(),
            Term::Scalar(_) => "value += extra[0];".into(),
        };
        let old = self.target.load("target", "to");
        let store = self.target.store("target", "to");
        let effect = match self.effect {
            Effect::Store => store,
            Effect::Mix => format!("value += 3u * {old};\n{store}"),
            Effect::StoreIfOdd => format!("if ((value & 1u) == 1u) {store}"),
            Effect::PreciseFloats => format!(
                "precise float sum = float(value & 0xffffu) * 1.1 + float({old} & 0xffffu) * 0.3;\n\
                 value = floatBitsToUint(sum);\n{store}"
            ),
            Effect::AtomicAdd => format!("atomicAdd({old}, value);"),
        };
        [
            self.source.index_statements("source", "from"),
            self.target.index_statements("target", "to"),
            format!("uint value = {};", self.source.load("source", "from")),
            term,
            "value = value * 5u + salt;".into(),
            effect,
        ]
        .join("\n")
    }
}

impl Operand {
    fn declaration(&self, binding: u32, name: &str, qualifiers: &str) -> String {
        let block =
            |members: String| format!("layout(binding = {binding}) {qualifiers}buffer B{binding} {{ {members} }};");
        match self.element {
            Element::Uint => block(format!("uint {name}[];")),
            Element::Int => block(format!("int {name}[];")),
            Element::Pair => block(format!("uvec2 {name}[];")),
            Element::Padded => {
                format!("struct S{binding} {{ uint padding; uint word; }};\n{}", block(format!("S{binding} {name}[];")))
            }
            Element::AfterHeader => block(format!("uint {name}_header; uint {name}[];")),
            Element::Texel => format!("layout(binding = {binding}, r32ui) {qualifiers}uniform uimage2D {name};"),
        }
    }

    fn length(&self, name: &str) -> String {
        match self.element {
            Element::Texel => format!("uint({IMAGE_WIDTH} * imageSize({name}).y)"),
            _ => format!("uint({name}.length())"),
        }
    }

    fn load(&self, name: &str, at: &str) -> String {
        match self.element {
            Element::Uint | Element::AfterHeader => format!("{name}[{at}]"),
            Element::Int => format!("uint({name}[{at}])"),
            Element::Pair => format!("({name}[{at}].x + {name}[{at}].y)"),
            Element::Padded => format!("{name}[{at}].word"),
            Element::Texel => format!("imageLoad({name}, {}).x", texel(at)),
        }
    }

    fn store(&self, name: &str, at: &str) -> String {
        match self.element {
            Element::Int => format!("{name}[{at}] = int(value);"),
            Element::Pair => format!("{name}[{at}] = uvec2(value, value >> 3);"),
            Element::Texel => format!("imageStore({name}, {}, uvec4(value));", texel(at)),
            _ => format!("{} = value;", self.load(name, at)),
        }
    }

    /// Declares the variable `at`, and sets it to the index.
    fn index_statements(&self, name: &str, at: &str) -> String {
        let len = self.length(name);
        let is = |expression: &str| format!("uint {at} = {expression};");
        match self.index {
            Index::Own => is("i"),
            Index::OwnAsInt => format!("int {at} = int(i);"),
            Index::OwnFromParts => is("gl_WorkGroupID.x * gl_WorkGroupSize.x + gl_LocalInvocationID.x"),
            Index::FromWrongParts => is("gl_WorkGroupID.x * (2u * gl_WorkGroupSize.x) + gl_LocalInvocationID.x"),
            Index::Xor(mask) => is(&format!("i ^ {mask}u")),
            Index::PlusPushed => is("i + offset"),
            Index::PlusSpecialized => is("i + OFFSET"),
            Index::Reversed => is(&format!("{len} - 1u - i")),
            Index::Rotated => is(&format!("(i + 1u) % {len}")),
            Index::Halved => is("i >> 1"),
            Index::Doubled => is("i * 2u"),
            Index::Masked => is("i & 255u"),
            Index::ChangedInBranch => format!("uint {at} = i;\nif (i % 3u == 0u) {at} += 48u;"),
            Index::ChangedIfPushed => format!("uint {at} = i;\nif (offset != 0u) {at} ^= 32u;"),
            Index::Selected => is("mix(i, i ^ 32u, (i & 1u) == 1u)"),
            Index::ChangedInHelper => format!("uint {at} = i;\nchange({at});"),
            Index::ReturnedByHelper => format!("uint {at} = same(i);\n{at} = same({at} ^ 32u);"),
            Index::ChangedInGlobal => format!("cursor = i;\nmove_cursor();\nuint {at} = cursor;"),
            Index::ChangedInLoop => format!("uint {at} = i;\nfor (uint k = 0u; k < min(offset, 3u); k++) {at} += 16u;"),
            Index::Loaded => is("table[i]"),
            Index::LocalId => is("gl_LocalInvocationID.x"),
            Index::WorkgroupId => is("gl_WorkGroupID.x"),
            Index::First => is("0u"),
        }
    }
}

fn texel(at: &str) -> String {
    format!("ivec2({at} % {IMAGE_WIDTH}, {at} / {IMAGE_WIDTH})")
}
