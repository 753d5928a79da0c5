from chares.runtime.buffers import allocate, drop_spares

LARGE = 1 << 22


def test_a_large_buffer_is_used_again_only_after_its_last_view_has_gone():
    drop_spares()
    view = allocate(LARGE).view("f8")[:3]
    address = view.ctypes.data
    other = allocate(LARGE)
    assert other.ctypes.data != address
    view[:] = 7
    del view
    again = allocate(LARGE)
    assert again.ctypes.data == address
    assert again.view("f8")[0] == 7
