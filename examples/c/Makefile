# Builds the examples against the installed library. Run each from this folder, where it finds its flow file.
# If the library is not in a system folder: PKG_CONFIG_PATH=PREFIX/lib/pkgconfig make
PROGRAMS := send sql_and_send propagation record_listener batch_listener libpq step_and_feed
PACKAGES := txflow

CFLAGS += -Wall -Wextra $(shell pkg-config --cflags $(PACKAGES))
LDLIBS = $(shell pkg-config --libs $(PACKAGES)) -Wl,-rpath,$(shell pkg-config --variable=libdir txflow)

all: $(PROGRAMS)

libpq: PACKAGES += libpq

# This one carries txflow inside it.
step_and_feed: LDLIBS = $(patsubst -ltxflow,-l:libtxflow.a,$(shell pkg-config --static --libs txflow))

clean:
	$(RM) $(PROGRAMS)

.PHONY: all clean
