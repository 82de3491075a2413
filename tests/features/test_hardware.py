import platform

import pytest
import torch

from features.errors import ZslError
from features.hardware import choose_device, choose_precision
from tests.helpers import ROOT, run


@pytest.mark.parametrize(("has_bf16", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_bf16_is_chosen_only_where_the_cpu_has_it(monkeypatch, has_bf16, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    assert choose_precision("auto", torch.device("cpu")) == expected


@pytest.mark.parametrize(("name", "message"), [("cuda:99", "finds no"), ("gpu", "There is no device")])
def test_a_device_that_is_not_there_is_refused(name, message):
    with pytest.raises(ZslError, match=message):
        choose_device(name)


@pytest.mark.parametrize(("driver_fits", "message"), [(False, "driver is too old"), (True, "not support the GPU K80")])
def test_an_old_driver_or_gpu_is_named_and_auto_takes_the_cpu(monkeypatch, caplog, driver_fits, message):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: driver_fits)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "K80")
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.raises(ZslError, match=message):
        choose_device("cuda")
    assert {choose_device("auto").type for _ in range(2)} == {"cpu"} and caplog.text.count(message) == 1


@pytest.mark.parametrize("line", ["run photos", "serve photos", "demo", "runs"])
def test_windows_gets_one_message_before_any_work(monkeypatch, caplog, line):
    import flows.cli  # noqa: F401
    from flows.command import app

    monkeypatch.setattr(platform, "system", lambda: "Windows")
    if line == "runs":
        app([line], standalone_mode=False)
        assert caplog.text.count("WSL") == 1
    else:
        with pytest.raises(ZslError, match="does not work on Windows"):
            app(line.split(), standalone_mode=False)


@pytest.mark.parametrize("chosen", ["set_float32_matmul_precision('high')", "backends.fp32_precision = 'tf32'"])
def test_the_hosts_settings_are_changed_only_for_the_length_of_a_call(chosen):
    """In a process of its own, since PyTorch cannot go back to having been told nothing."""
    program = f"""
import torch
from features.host import host_settings_restored, make_cuda_repeatable
def settings():
    operations = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn
    return {{each.fp32_precision for each in operations}}, torch.are_deterministic_algorithms_enabled()
torch.{chosen}
with host_settings_restored():
    with host_settings_restored():
        make_cuda_repeatable()
    assert settings() == ({{"ieee"}}, True)
assert settings() == ({{"tf32"}}, False)
assert "backends" in {chosen!r} or torch.get_float32_matmul_precision() == "high"
"""
    done = run("python", "-c", program, cwd=ROOT)
    assert done.returncode == 0, done.stderr
