"""One module per dataset layout, with annotations packed in arrays."""
