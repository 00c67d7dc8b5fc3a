"""A ROS of our own that nothing outside this machine can see, for benchmarks and tests."""

import os
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DEBIAN = Path("/usr/lib/python3/dist-packages")
"""Where apt puts rospy."""
_ONLY_LOOPBACK = """<profiles xmlns="http://www.eprosima.com">
<transport_descriptors><transport_descriptor>
  <transport_id>memory</transport_id><type>SHM</type><segment_size>16777216</segment_size>
</transport_descriptor></transport_descriptors>
<participant profile_name="loopback" is_default_profile="true"><rtps>
  <userTransports><transport_id>memory</transport_id></userTransports>
  <useBuiltinTransports>false</useBuiltinTransports>
</rtps></participant></profiles>"""


@contextmanager
def private_ros(ros: str, folder: Path) -> Iterator[dict[str, str]]:
    """The environment for its nodes. ROS 1 gets a master on loopback, and ROS 2 only shared memory."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("ROS_")}
    env = {**inherited, "ROS_HOME": str(folder)}
    if ros == "ros2":
        (profile := folder / "dds.xml").write_text(_ONLY_LOOPBACK)
        yield env | {
            "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
            "ROS_DOMAIN_ID": str(1 + port % 100),
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
            "FASTDDS_DEFAULT_PROFILES_FILE": str(profile),
            "FASTRTPS_DEFAULT_PROFILES_FILE": str(profile),
        }
        return
    places = sysconfig.get_path("purelib"), env.get("PYTHONPATH"), str(DEBIAN)
    env |= {
        "ROS_IP": "127.0.0.1",
        "ROS_MASTER_URI": f"http://127.0.0.1:{port}",
        "PYTHONPATH": os.pathsep.join(filter(None, places)),
    }
    start = "import rosmaster; rosmaster.rosmaster_main()"
    with running([sys.executable, "-c", start, "--core", "-p", str(port)], env) as master:
        while master.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.02)
        yield env


@contextmanager
def running(command: list, env: dict[str, str], **options) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(command, env=env, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
