"""Puts the device on the CPU: the installed torch_npu over stubs of CANN or, where there is none, our stand-in."""

import importlib.util
import sys
import unittest
from typing import Any

from ascend_matrix_plugin.host.torch import comparisons, stand_ins, tensors
from ascend_matrix_plugin.host.torch.stand_ins import StandIn
from ascend_matrix_plugin.host.torch.wheel import loading
from ascend_matrix_plugin.shared.chips import ai_cores, memory_bytes, vector_cores
from ascend_matrix_plugin.shared.observations import HostGap


def install(chip: str) -> None:
    """Raises `loading.CannotLoad` for a wheel that would not load over CANN either."""
    tensors.in_host_memory = True
    stand_ins.replace_packages(_tbe(chip))
    if loading.serves(chip):
        loading.load(chip)
        stand_ins.on_import("torch_npu.testing", _provide_expecttest)
    else:
        from ascend_matrix_plugin.host.torch.without_wheel import package

        package.install(chip)
    comparisons.install()
    stand_ins.stand_in_as_parent_did()


def _provide_expecttest() -> None:
    """torch_npu's TestCase derives from that package's, although its wheel does not ask for it."""
    if not importlib.util.find_spec("expecttest"):
        sys.modules["expecttest"] = StandIn("expecttest", TestCase=unittest.TestCase)


def _tbe(chip: str) -> list[StandIn]:
    """The facts that CANN gives about the chip that is being compiled for."""
    facts = {
        **{f"{memory}_SIZE": size for memory, size in memory_bytes(chip).items()},
        **dict.fromkeys(("CORE_NUM", "CUBE_CORE_CNT"), ai_cores(chip)),
        "VECTOR_CORE_CNT": vector_cores(chip),
        "FULL_SOC_VERSION": chip,
    }

    def get_soc_spec(key: str) -> object:
        if key not in facts:
            raise HostGap(f"tbe.common.platform.get_soc_spec({key!r})")
        return facts[key]

    def set_current_compile_soc_info(soc_version: str, *args: Any, **kwargs: Any) -> None:
        if soc_version != chip:
            raise HostGap(f"tbe.common.platform for {soc_version} while it compiles for {chip}")

    functions = {"get_soc_spec": get_soc_spec, "set_current_compile_soc_info": set_current_compile_soc_info}
    members = {**functions, **{key: key for key in facts}}
    details = StandIn("tbe.common.platform.platform_info", **members)
    platform = StandIn("tbe.common.platform", platform_info=details, **members)
    common = StandIn("tbe.common", platform=platform)
    return [StandIn("tbe", common=common), common, platform, details]
