"""The callbacks work in another project without feedlight's data modules."""

import pytest

from tests.support.helpers import run_python


@pytest.mark.slow
def test_callbacks_import_loads_no_data_module_or_file_reader():
    script = "import sys, feedlight.callbacks; print(*sys.modules)"
    loaded = set(run_python("-c", script).stdout.split())
    assert "feedlight.callbacks" in loaded
    assert not loaded & {"pandas", "pyarrow", "feedlight.datamodules", "feedlight.readers"}
