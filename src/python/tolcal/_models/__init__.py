"""`check_model`: judging each module of a model on the inputs that it really got.

`pairing` matches the two models' modules. `rehearsal` runs each model once, to learn its calls.
Then `walk` runs the tested one again, and judges each call as it returns, so that no activations
pile up. `sides` makes a kernel and a reference of one call, with the results of its children
replayed. After a failure, `ops` looks for the op at fault, and `ports` for the part of a compiled
model.
"""
