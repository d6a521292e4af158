"""A current ADK app takes earlier turns with the request."""


def test_the_model_sees_earlier_messages_in_order(deploy, ask):
    sessions = deploy()
    turns = [("user", "First."), ("assistant", "Second."), ("user", "Third.")]
    seen = ask(messages=[{"role": role, "content": text} for role, text in turns]).text
    assert seen.index("First.") < seen.index("Second.") < seen.index("Third.")
    assert not sessions()
