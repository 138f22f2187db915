import os

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
pytest.register_assert_rewrite("harness")
pytest_plugins = ["harness.fixtures"]


@pytest.fixture(autouse=True, scope="session")
def private_compile_cache(tmp_path_factory):
    os.environ["ONNXC_CACHE_DIR"] = str(tmp_path_factory.mktemp("compile-cache"))
    os.environ["ONNXC_CACHE_MAX_MB"] = "256"
