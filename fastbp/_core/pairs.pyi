from typing import final

@final
class PairSums: ...
