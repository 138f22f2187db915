"""ONNX's backend tests, as they stand.

Select with, for example, `pytest tests/conformance/test_backend.py -k "conv and O0"`.
"""

from backend_tests import backend_tests, excuses, in_each_mode
from harness.folders import MODES, assert_gives_stored_outputs


@in_each_mode(strict=True)
def test_backend(test, mode):
    model = test.folder / "model.onnx"
    assert_gives_stored_outputs(test.folder, model, MODES[mode], test.rtol, test.atol)


def test_none_is_missing():
    assert len(backend_tests()) == 2368


def test_every_excuse_names_a_test():
    assert {name for name, _ in excuses()} - {test.name for test in backend_tests()} == set()
