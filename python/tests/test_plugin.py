"""The pytest plugin, as another project meets it."""

import json

import pytest

OVERRUN = '''
import tickgraph as tg

def test_overrun(gpu):
    shader = tg.Shader.glsl("""#version 450
    layout(binding = 0) buffer Values { float values[]; };
    void main() { values[gl_WorkGroupID.x] = 1; }""")
    gpu.eval(gpu.algorithm(shader, [gpu.zeros(4)], workgroups=5))
'''


def scenario(expected, more=""):
    return f"""{more}
    steps = [{{ run = "main" }}, {{ expect = "x", values = [{expected}] }}]
    tensors.x = {{ shape = [1] }}
    sequences.main.ops = [{{ fill = "x", value = 1 }}]"""


def test_missing_features_skip_and_misspelt_ones_fail(pytester):
    pytester.makepyfile('''
    import pytest, tickgraph as tg

    pytestmark = pytest.mark.tickgraph(without="shaderFloat64")

    @pytest.mark.tickgraph(requires="shaderFloat64")
    def test_declared(gpu):
        assert False

    def test_found(gpu):
        gpu.kernel(tg.Shader.glsl("""#version 450
        layout(binding = 0) buffer Values { double values[]; };
        void main() { values[0] *= 2; }"""))(gpu.zeros(1, "f8"))
        assert False

    @pytest.mark.tickgraph(requires=["shaderFloat46"])
    def test_misspelt(gpu):
        pass

    @pytest.mark.tickgraph(requires=["robustBufferAccess"])
    def test_present(gpu):
        assert gpu.zeros(1).numpy() == 0
    ''')
    result = pytester.runpytest_inprocess("-rs")
    result.assert_outcomes(passed=1, skipped=2, errors=1)
    result.stdout.fnmatch_lines(["SKIPPED*the device lacks shaderFloat64", "SKIPPED*it needs shaderFloat64*"])


def test_options_choose_the_sanitizer_and_the_device(pytester):
    pytester.makepyfile(OVERRUN)
    pytester.runpytest_inprocess().assert_outcomes(passed=1)
    result = pytester.runpytest_inprocess("--tickgraph-sanitize")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*SanitizerError*"])
    result = pytester.runpytest_inprocess("--tickgraph-device=no such thing")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*DeviceError*no such thing*"])


def test_a_message_of_the_validation_layer_fails_the_test(pytester):
    # This extension needs VK_KHR_swapchain, and the list of extensions is the user's to get right.
    pytester.makepyfile("""
    import pytest

    @pytest.mark.tickgraph(extensions="VK_KHR_incremental_present")
    def test_invalid(gpu):
        assert gpu.zeros(1).numpy() == 0
    """)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*the validation layer gave*", "*VK_KHR_swapchain*"])
    pytester.runpytest_inprocess("--tickgraph-no-validation").assert_outcomes(passed=1)


def test_a_machine_without_the_layer_gets_a_warning(pytester, monkeypatch):
    pytester.makepyfile(OVERRUN)
    monkeypatch.setenv("VK_LAYER_PATH", str(pytester.path))
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, warnings=1)
    result.stdout.fnmatch_lines(["*tickgraph runs without validation*"])


def test_a_layer_that_does_not_load_gets_a_warning_that_names_it(pytester, monkeypatch):
    layer = {"name": "VK_LAYER_KHRONOS_validation", "type": "GLOBAL", "library_path": "./missing.so"}
    layer |= {"api_version": "1.3.0", "implementation_version": "1", "description": "its library is missing"}
    pytester.makefile(".json", layer=json.dumps({"file_format_version": "1.2.0", "layer": layer}))
    monkeypatch.setenv("VK_LAYER_PATH", str(pytester.path))
    for test in (pytester.makepyfile(OVERRUN), pytester.makefile(".toml", test_one=scenario(1))):
        result = pytester.runpytest_subprocess(test)
        result.assert_outcomes(passed=1, warnings=1)
        result.stdout.fnmatch_lines(["*validation layer is installed, but does not load*"])


def test_scenario_files_are_collected_and_judged(pytester):
    pytester.makefile(
        ".toml",
        test_matrix=scenario('"$n"', "matrix = { n = [1, 2] }"),
        test_skipped=scenario(1, 'requires = ["VK_NO_such_extension"]'),
        test_known=scenario(2, 'expected_failure = [{ reason = "it is known" }]'),
        test_invalid="steps = [",
        other=scenario(1),
        pyproject="[project]",
    )
    result = pytester.runpytest_inprocess("-v")
    result.assert_outcomes(passed=1, failed=2, skipped=1, xfailed=1)
    result.stdout.fnmatch_lines(["test_matrix.toml::test_matrix[[]n=1[]] PASSED*", "*--> *test_matrix.toml:*"])
    pytester.runpytest_inprocess("other.toml", "--tickgraph-paranoid").assert_outcomes(passed=1)
    pytester.runpytest_inprocess("-o", "tickgraph_scenarios=*.toml", "-k", "other").assert_outcomes(passed=1)


def test_a_skip_here_is_printed_for_the_guard(pytester, request):
    pytester.makeconftest(request.path.with_name("conftest.py").read_text())
    pytester.makepyfile(
        test_one="import pytest\n@pytest.mark.parametrize('n', ['a: b'])\ndef test_it(n): pytest.skip('a reason')"
    )
    result = pytester.runpytest_inprocess()
    assert "test test_one.py::test_it ... ignored, a reason" in result.outlines
    assert result.ret == pytest.ExitCode.OK
