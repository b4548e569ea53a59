package io.balefs.measure.bench;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class PriceTest {
    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "2.5        | 2.50 USD  | 10,800 USD",
                "$2.50      | $2.50     | $10,800",
                "2,50 €/h   | €2.50     | €10,800",
                "CA$3       | CA$3      | CA$12,900",
                "eur 3       | 3 EUR     | 12,900 EUR",
                "0.125CHF   | 0.125 CHF | 539 CHF",
                "400JPY     | 400 JPY   | 1,720,000 JPY"
            })
    void moneyAlwaysHasACurrency(String typed, String price, String cost) {
        assertThat(Price.parse(typed).formatAmount()).isEqualTo(price);
        assertThat(Price.parse(typed).formatCostOf(4309)).isEqualTo(cost);
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "-1", "$2 EUR", "1,000", "cheap", "2.5 dollars"})
    void anythingElseIsRefused(String typed) {
        assertThatThrownBy(() -> Price.parse(typed)).hasMessageContaining("is not a price");
    }
}
