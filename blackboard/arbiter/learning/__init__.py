"""Learning from people's rulings how far a panel can be trusted.

``learnt`` is plain data and plain Python, and is all that a decision needs. The modules that fit it use numpy
and are imported only when there is something to fit.

Fitting has three steps. ``drift`` finds voters whose behaviour changed. ``regression`` learns one score for a
whole panel's votes, so that agents who err together share their credit. ``calibration`` learns how often an
answer with a given score is wrong, and from that how low a score may go under an error target.
"""
