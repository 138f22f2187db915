"""Runs a test's function in a process other than pytest's."""

import traceback
import warnings


def failure_of(test, arguments):
    """As text, since not every exception can be pickled. A warning that it lets out fails it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            test(**arguments)
    except BaseException:  # pytest's own failures are no Exceptions.
        return traceback.format_exc()
    return ""
