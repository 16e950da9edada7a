"""The parameters cannot import the objectives, so they list what they need to know of them."""

from sqltree.model.links import LOG
from sqltree.parameters.catalog import LOSS_OF_PARAMETER, LOSSES, LOSSES_WITH_EXPOSURE
from sqltree.training.objectives import OBJECTIVES


def test_each_loss_has_an_objective():
    assert tuple(OBJECTIVES) == LOSSES


def test_the_losses_that_take_an_exposure_are_those_with_a_log_link():
    assert tuple(loss for loss in LOSSES if OBJECTIVES[loss].link is LOG) == LOSSES_WITH_EXPOSURE


def test_a_parameter_of_one_loss_is_read_by_that_loss():
    read_by = {name: loss for loss in LOSSES for name in OBJECTIVES[loss].parameters}
    assert read_by == LOSS_OF_PARAMETER
