"""The lab enforces no NetworkPolicy, so this judges the connections that its kernel has tracked."""

import re
from pathlib import Path

from deploy.lab.programs import LAB_DIR


def connections():
    """Each answered TCP connection: the addresses of its caller and of the pod that answered, and the port."""
    node = (LAB_DIR / "kubernetes/node.pid").read_text().strip()
    tracked = Path(f"/proc/{node}/net/nf_conntrack").read_text()
    found = re.findall(r"tcp .*? src=(\S+) .*? src=(\S+) dst=\S+ sport=(\d+) .*\[ASSURED\]", tracked)
    return {(caller, callee, int(port)) for caller, callee, port in found}


def admits(policies, caller, callee, port):
    """Between two pods. The policies are those of the callee's namespace."""
    own = [each["spec"] for each in policies if _selects(each["spec"]["podSelector"], _labels(callee))]
    return not own or any(
        ("ports" not in rule or port in [each["port"] for each in rule["ports"]])
        and ("from" not in rule or any(_names(peer, caller, callee) for peer in rule["from"]))
        for policy in own
        for rule in policy.get("ingress", [])
    )


def _names(peer, caller, callee):
    if "ipBlock" in peer:
        return False
    namespace = caller["metadata"]["namespace"]
    there = (
        _selects(peer["namespaceSelector"], {"kubernetes.io/metadata.name": namespace})
        if "namespaceSelector" in peer
        else namespace == callee["metadata"]["namespace"]
    )
    return there and _selects(peer.get("podSelector", {}), _labels(caller))


def _selects(selector, labels):
    expressions = selector.get("matchExpressions", [])
    assert all(each["operator"] == "In" for each in expressions)
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(each["key"]) in each["values"] for each in expressions
    )


def _labels(pod):
    return pod["metadata"]["labels"]
