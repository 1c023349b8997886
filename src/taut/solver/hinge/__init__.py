"""The linear support vector machine, whose loss has a kink, solved to a certified duality gap."""
