"""In a pull request, an edit of the app's request is an edit of the prompt."""

from support import routing
from support.github import GitHub
from support.shapes import assistant, system, user
from support.team import TASK

from holdgate import Client, Project
from holdgate.store.git import git


def test_an_edit_beside_the_texts_is_shown_gated_and_served(empty, tmp_path):
    empty.provider.answer = lambda body: routing.answer(
        body | {"messages": [system(routing.FULL_PROMPT if body["seed"] == 2 else "Route."), body["messages"][-1]]}
    )
    request = {"model": "small", "seed": 1, "messages": [user("Hi"), assistant("other"), user("{{text}}")]}
    Project(empty.root, progress=False).add(TASK, routing.rows(120), request=request, outputs="intent").baseline()
    with GitHub(tmp_path) as github:
        git(empty.root, "init", "--quiet")
        git(empty.root, "remote", "add", "origin", str(github.bare))
        empty("ci", "setup", "--backup", backup := tmp_path / "secrets.env")
        github.secrets = {}
        github.environment_secrets = dict(line.split("=", 1) for line in backup.read_text().splitlines())
        git(empty.root, "add", "--all")
        git(empty.root, "commit", "--quiet", "-m", "Set up")
        git(empty.root, "push", "--quiet", "origin", "HEAD:refs/heads/main")

        edited = (empty.folder / "prompt.yaml").read_text().replace("seed: 1", "seed: 2")
        pull = github.open_pull({f"compile/{TASK}/prompt.yaml": edited})
        assert "+request.seed: 2" in github.comment_on(pull)
        assert (github.ask_for_gate(pull), github.merge(pull)) == (0, 0)
        served = Client(f"git+{github.bare}#holdgate-store", empty.root / "holdgate.pub", cache=False).get(TASK)
        assert served.request(text="{{text}}") == request | {"seed": 2}
