"""Plan from a fold change instead of a pilot (Dobbin and Simon 2007; Dobbin et al. 2008)."""
