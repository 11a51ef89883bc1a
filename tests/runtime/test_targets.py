import pytest


@pytest.mark.slow
def test_kernels_are_right_on_the_plainest_processor(python):
    program = """
        import pytest, sys
        from perfkit._runtime import target
        assert target.VECTOR_BYTES == 16
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "-m", "each_target", "tests/ops"]))
    """
    assert " passed" in python(program, NUMBA_CPU_NAME="generic", timeout=900)
