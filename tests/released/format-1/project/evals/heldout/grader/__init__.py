"""The project's grader. It runs only in the grader's sandbox, where it is importable as `grader`.

While it defines nothing, each task is scored by its built-in `metric`. To score a task your own way,
define `score` in grader/<task>.py (with _ for -), or here for every task, and run `holdgate freeze`:

    from holdgate import Score

    def score(expected, output, inputs) -> Score:
        return Score(float(output == expected))
"""
