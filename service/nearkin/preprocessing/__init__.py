"""Turns a table into the matrix that an algorithm sees.

A fit takes these steps, which `learning.prepare` runs in order:

1. `column_types` infers each column's type.
2. `feature_choice` picks the columns that count, and one of the `encoders` for each.
3. `features` has each encoder write its column's block of the matrix.
4. `missing` drops or refuses the rows whose blanks cannot be filled in.
5. `auto_scale` chooses the scale, and `scaling` learns it and the weights.

What is learnt is a `Preparation`, which the model keeps and applies to later rows.
"""
