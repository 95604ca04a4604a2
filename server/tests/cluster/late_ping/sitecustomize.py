"""Makes the SDK pause before a ping, in a Python that has this folder on its path.

The SDK's ping gives an error for a node to which it is still logging in, and an acceptance check
pings moments after it connects. With several nodes, some logins have not ended by then.
"""

import time
from typing import Any

from couchbase.cluster import Cluster

PAUSE_S = 1
ping = Cluster.ping


def late_ping(*args: Any, **options: Any) -> Any:
    time.sleep(PAUSE_S)
    return ping(*args, **options)


Cluster.ping = late_ping
