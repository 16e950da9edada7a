"""The estimators' parameters: what each accepts, and the checked settings that training reads.

`catalog.py` declares them all, with the tools of `declaration.py` and the kinds of value in
`values.py`. `settings.py` holds the checked values of one fit.
"""
