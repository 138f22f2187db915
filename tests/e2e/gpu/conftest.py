"""Tests of the interfaces on the double of NVIDIA's driver.

A process keeps the first driver that it finds. So a test that is marked `on_double` runs in a
worker, which it shares with the others that give the mark the same settings of the double.
"""

import inspect
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from unittest import mock

import pytest

from harness import cuda_double
from harness.worker import failure_of

_workers = {}


def _stop(key):
    _workers.pop(key).shutdown()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    mark = pyfuncitem.get_closest_marker("on_double")
    if mark is None:
        return None
    settings = dict(mark.kwargs)
    is_fresh = settings.pop("fresh", False)
    key = pyfuncitem.nodeid if is_fresh else repr(settings)
    if key not in _workers:
        _workers[key] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    test = pyfuncitem.obj
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    with mock.patch.dict(os.environ, cuda_double.environment(**settings)):
        running = _workers[key].submit(failure_of, test, arguments)  # The first starts the worker.
    try:
        failure = running.result()
    except BrokenProcessPool:
        failure, is_fresh = "the worker died", True
    if is_fresh:
        _stop(key)
    if failure:
        pytest.fail(failure, pytrace=False)
    return True


@pytest.fixture(autouse=True, scope="module")
def _stop_workers():
    yield
    for key in list(_workers):
        _stop(key)
