"""The page that `report` writes. Python settles every figure, and the scripts only draw them."""
