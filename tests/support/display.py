import contextlib
import os
import subprocess


@contextlib.contextmanager
def virtual_display(opengl=True):
    """Yields an environment whose windows open on an Xvfb of their own, away from any real desktop."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(
        command + ([] if opengl else ["-extension", "GLX"]),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as server:
        try:
            yield os.environ | {
                "DISPLAY": ":" + server.stdout.readline().strip(),
                "QT_QPA_PLATFORM": "xcb",
                "QT_XCB_GL_INTEGRATION": "xcb_glx" if opengl else "none",
                "DBUS_SESSION_BUS_ADDRESS": "disabled:",
                "DBUS_SYSTEM_BUS_ADDRESS": "disabled:",
            }
        finally:
            server.terminate()
