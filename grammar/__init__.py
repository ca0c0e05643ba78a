"""The Lark grammar, installed as nmndsl.grammar."""
