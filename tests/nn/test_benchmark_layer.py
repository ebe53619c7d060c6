import runpy

import torch


def test_the_tables_have_a_figure_for_each_case(pytestconfig):
    script = runpy.run_path(str(pytestconfig.rootpath / "scripts/benchmark_layer.py"))
    shape, cpu = script["Shape"](4, 8, 3, 5), torch.device("cpu")
    speed = script["speed_table"](cpu, 0, [shape]).splitlines()
    assert speed[2].split("|")[2:] == speed[3].split("|")[2:], "the mean of one row is that row"
    scaling = script["scaling_table"](cpu, 0, shape).splitlines()[2:]
    assert len(scaling) == 4
    assert all(3 < float(row.split("|")[3]) < 10.5 for row in scaling), "memory is linear"
