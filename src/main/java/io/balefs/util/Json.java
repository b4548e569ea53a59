package io.balefs.util;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;

/** JSON as all of balefs writes it: records, with snake_case keys. Unknown keys are skipped when reading. */
public final class Json {
    /** The {@code schema} number of every report. It changes only if a key changes its meaning. */
    public static final int SCHEMA = 1;

    public static final ObjectMapper MAPPER = new ObjectMapper()
            .setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE)
            .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);

    private Json() {}
}
