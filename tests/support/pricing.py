"""Simulated models with prices."""


def priced(team, **dollars):
    """Entries of `models` by their price for a million tokens. `default` is the served one."""
    address = team.provider.address
    entries = {
        name: {"model": f"openai/{name}", "api_base": address, "price": {"input": price, "output": price}}
        for name, price in dollars.items()
    }
    team.configure(models=entries)
