"""From pixels to grains. Start at `detector`, which joins the three parts.

finder        gives boxes
namers/       give each box its taxon probabilities and its embedding
calibration   decides which boxes count, and under which name
scale         decides how large an image's grains are, for every command
"""
