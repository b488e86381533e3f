//! Source text, defines, includes and diagnostics.

use std::{fs, io, path::Path};

use tickgraph_shader::{Diagnostic, Shader, ShaderError};

use crate::compile;

/// A shader whose local size shows what `SIZE` came to be.
fn sized(preamble: &str) -> String {
    format!("#version 450\n{preamble}\nlayout(local_size_x = SIZE) in;\nvoid main() {{}}\n")
}

fn size(shader: &Shader) -> u32 {
    compile(shader).unwrap_or_else(|error| panic!("{error}")).specialize(&[]).unwrap().local_size[0]
}

fn first_diagnostic(shader: &Shader) -> Diagnostic {
    match compile(shader) {
        Err(ShaderError::Compile { mut diagnostics }) => diagnostics.remove(0),
        other => panic!("expected diagnostics, got {other:?}"),
    }
}

fn write(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

#[test]
fn defines_reach_the_source() {
    assert_eq!(size(&Shader::glsl(sized("")).define("TWICE(x)", "(2 * x)").define("SIZE", "TWICE(8)")), 16);
}

#[test]
fn a_define_must_be_one_line() {
    for (name, value) in [("", "1"), ("1A", "1"), ("A B", "1"), ("A\0", "1"), ("A", "1\0"), ("A", "1\n2"), ("A", "\\")]
    {
        let result = compile(&Shader::glsl(sized("")).define(name, value));
        assert!(matches!(result, Err(ShaderError::Define { .. })), "{name:?} = {value:?}: {result:?}");
    }
}

#[test]
fn errors_point_at_their_file_and_line() {
    let diagnostic = first_diagnostic(&Shader::glsl("#version 450\n\nvoid main() { oops = 1; }").define("A", 1));
    assert_eq!(diagnostic.to_string(), "<inline>:3: 'oops' : undeclared identifier");

    let shader = Shader::glsl(sized("#include \"a\"")).label("C:\\x:1.comp");
    let inside = first_diagnostic(&shader.clone().include("a", "\n\n\nfloat x = y;"));
    assert_eq!((inside.file.as_str(), inside.line), ("a", Some(4)));
    let after = first_diagnostic(&shader.include("a", "\n\n\n\n\n"));
    assert_eq!((after.file.as_str(), after.line), ("C:\\x:1.comp", Some(3)));
}

#[test]
fn a_version_with_compute_shaders_must_come_first() {
    for (start, line) in [("", 1), ("/*/ #version 450 */\n", 2), ("\n\n#version 140\n", 3), ("#version 9999\n", 1)] {
        let diagnostic = first_diagnostic(&Shader::glsl(format!("{start}void main() {{}}")));
        assert!(diagnostic.message.contains("`#version 450`") && diagnostic.line == Some(line), "{diagnostic}");
    }
    for start in ["// one\n/* two\n*/ # version 430 core // three", "#version 310 es"] {
        assert_eq!(size(&Shader::glsl(format!("{start}\nvoid main() {{}}"))), 1);
    }
}

#[test]
fn source_with_no_main_is_an_error() {
    assert!(first_diagnostic(&Shader::glsl("#version 450\n")).message.contains("entry point"));
}

#[test]
fn byte_order_marks_crlf_and_latin_1_comments_are_fine() {
    let dir = tempfile::tempdir().unwrap();
    write(&dir.path().join("size.h"), b"\xef\xbb\xbf// caf\xe9\r\n#define SIZE \\\r\n 5\r\n");
    write(&dir.path().join("main.comp"), format!("\u{feff}{}", sized("#include \"size.h\"").replace('\n', "\r\n")));
    assert_eq!(size(&Shader::file(dir.path().join("main.comp"))), 5);
    assert_eq!(size(&Shader::glsl(format!("// Old.\n{}", sized("#define SIZE 6")).replace('\n', "\r"))), 6);
}

#[test]
fn nul_bytes_do_not_panic() {
    assert_eq!(first_diagnostic(&Shader::glsl("#version 450\n// \0")).line, Some(2));
    assert!(first_diagnostic(&Shader::glsl(sized("#include \"a\"")).include("a", "\0")).message.contains("NUL"));
    assert!(first_diagnostic(&Shader::glsl(sized("#include \"a\"")).include_dir("\0")).message.contains("cannot find"));
    let shader = Shader::glsl(sized("#define SIZE 2"));
    assert_eq!(size(&shader.clone().label("a\0b")), 2);
    assert!(matches!(compile(&shader.entry_point("a\0")), Err(ShaderError::EntryPoint { .. })));
    assert!(matches!(compile(&Shader::file("a\0b")), Err(ShaderError::Read { .. })));
}

#[test]
fn includes_are_searched_in_memory_then_beside_the_file_then_in_directories() {
    let dir = tempfile::tempdir().unwrap();
    let at = |name: &str| dir.path().join(name);
    write(&at("quoted.comp"), sized("#include \"size.h\""));
    write(&at("angled.comp"), sized("#include <size.h>"));
    write(&at("size.h"), "#define SIZE 2");
    write(&at("first/size.h"), "#define SIZE 3");
    write(&at("second/size.h"), "#define SIZE 4");
    let shader =
        |name| Shader::file(at(name)).include_dir(at("none")).include_dir(at("first")).include_dir(at("second"));

    assert_eq!(size(&shader("quoted.comp").include("size.h", "#define SIZE 1")), 1);
    assert_eq!(size(&shader("quoted.comp").label("elsewhere/x.comp")), 2);
    assert_eq!(size(&shader("angled.comp")), 3);
}

#[test]
fn a_nested_include_is_relative_to_its_own_file() {
    let dir = tempfile::tempdir().unwrap();
    let at = |name: &str| dir.path().join(name);
    write(&at("main.comp"), sized("#include \"lib/a.h\"\n#include \"b.h\"\n#include \"b.h\""));
    write(&at("lib/a.h"), "#include \"b.h\"");
    write(&at("lib/b.h"), "#define INNER 3");
    write(&at("b.h"), "#define SIZE (INNER * 7)");

    let shader = Shader::file(at("main.comp"));
    assert_eq!(size(&shader), 21);
    assert_eq!(compile(&shader).unwrap().files(), ["main.comp", "lib/a.h", "lib/b.h", "b.h"].map(at));
}

#[test]
fn a_missing_file_says_where_it_was_sought() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("main.comp");
    assert!(matches!(compile(&Shader::file(&path)), Err(ShaderError::Read { kind: io::ErrorKind::NotFound, .. })));

    write(&path, sized("#include \"gone.h\""));
    let diagnostic = first_diagnostic(&Shader::file(&path));
    assert_eq!(diagnostic.line, Some(2));
    assert!(diagnostic.message.contains(dir.path().join("gone.h").to_str().unwrap()), "{diagnostic}");
}

#[test]
fn includes_nest_up_to_the_limit() {
    let nested = |depth: u32| {
        let shader = Shader::glsl(sized("#include \"1\"")).include(depth.to_string(), "#define SIZE 9");
        (1..depth)
            .fold(shader, |shader, level| shader.include(level.to_string(), format!("#include \"{}\"", level + 1)))
    };
    assert_eq!(size(&nested(64)), 9);
    assert!(first_diagnostic(&nested(65)).message.contains("65 deep, above the limit of 64"));
}

#[test]
fn includes_that_multiply_are_cut_short() {
    let twice = |name: u32| format!("#include \"{name}\"\n#include \"{name}\"\n");
    let base = Shader::glsl(sized(&twice(0)));
    assert!(first_diagnostic(&base.clone().include("0", twice(0))).message.contains("limit of 64"));
    let tree =
        (0..40).fold(base.include("40", ""), |shader, level| shader.include(level.to_string(), twice(level + 1)));
    assert!(first_diagnostic(&tree).message.contains("limit of 10000"));
}

#[test]
fn a_file_above_the_size_limit_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 30).unwrap();
    assert!(matches!(compile(&Shader::file(file.path())), Err(ShaderError::Limit { limit: 0x400_0000, .. })));
}

#[test]
fn a_long_expression_does_not_overflow_the_stack() {
    let sum = |terms: String| format!("layout(binding = 0) buffer B {{ uint x; }}; void main() {{ x = {terms} 1; }}");
    let interface = crate::interface(&sum("x + ".repeat(20_000)));
    assert!(interface.bindings[0].reads && interface.bindings[0].writes);

    let condition = |depth| format!("#if {}\n#endif", "(".repeat(depth));
    assert!(first_diagnostic(&Shader::glsl(sized(&condition(99_000)))).line.is_some());
    for code in [sum("x+".repeat(1_500_000)), sum("max(x, 1) +\n".repeat(200_000)), condition(3_000_000)] {
        let result = compile(&Shader::glsl(format!("#version 450\n{code}")));
        assert!(matches!(result, Err(ShaderError::Limit { limit: 100_000, .. })), "{result:?}");
    }
    let table = format!("#define SIZE 2\n#if 0\nfloat table[] = {{ {} }};\n#endif", "-1e-3, ".repeat(200_000));
    assert_eq!(size(&Shader::glsl(sized(&table))), 2);
}

#[test]
fn characters_pasted_from_a_document_are_named() {
    for (text, line) in [("#version 450\nvoid main() {\n\u{a0}int x; }", 3), ("#version 450\nint x = \u{2212}1;", 2)] {
        let diagnostic = first_diagnostic(&Shader::glsl(text));
        assert!(diagnostic.message.contains("outside ASCII") && diagnostic.line == Some(line), "{diagnostic}");
    }
}

#[test]
fn the_device_decides_how_deep_a_workgroup_may_be() {
    assert_eq!(crate::interface("layout(local_size_z = 128) in; void main() {}").local_size, [1, 1, 128]);
}

#[test]
fn any_function_can_be_the_entry_point() {
    let shader = Shader::glsl(
        "#version 450
        layout(binding = 0) buffer B { uint x; };
        void fill() { x = 1; }
        void main() { uint y = x; }",
    );
    let module = compile(&shader.clone().entry_point("fill")).unwrap();
    let binding = &module.specialize(&[]).unwrap().bindings[0];
    assert_eq!((module.entry_point(), binding.reads, binding.writes), ("main", false, true));
    assert!(first_diagnostic(&shader.entry_point("absent")).message.contains("absent"));
}
