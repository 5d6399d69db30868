"""A gate's result as JUnit XML, which most CI systems can show."""

import re
from xml.etree import ElementTree

from holdgate.report.summary import facts_of, rows_kind
from holdgate.results.changes import Gated

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit(result: Gated) -> bytes:
    fault = {"hold": "failure", "reject": "failure", "waiting": "failure", "invalid": "error"}.get(result.verdict)
    counts = {f"{kind}s": str(int(fault == kind)) for kind in ("failure", "error")}
    suite = ElementTree.Element("testsuite", {"name": "holdgate", "tests": "1", **counts})
    case = ElementTree.SubElement(suite, "testcase", classname=f"holdgate.{rows_kind(result)}", name=result.task)
    if fault:
        ElementTree.SubElement(case, fault, type=result.verdict, message=_NOT_XML.sub("?", result.reason))
    facts = "\n".join([result.reason, *(f"{name}: {fact}" for name, fact in facts_of(result).items())])
    ElementTree.SubElement(case, "system-out").text = _NOT_XML.sub("?", facts)
    return bytes(ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True))
