from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

KERNEL_TESTS = ("boost", "contributions", "growing", "jit", "kernels", "scoring", "textbook")


def pytest_itemcollected(item):
    if any(word in item.path.name for word in KERNEL_TESTS):
        item.add_marker("kernels")
