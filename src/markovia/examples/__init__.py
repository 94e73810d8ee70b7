"""Data that ships with the package. Commands take `example:NAME` wherever they take a file.

seattle-weather
    Daily weather in Seattle, 2012 to 2015: precipitation (mm), temp_max and temp_min (°C), wind
    (m/s), and a word for the day. The records are from the US National Oceanic and Atmospheric
    Administration (NOAA) and are in the public domain. This table of them, with its `weather`
    column, was made by the Vega project and is copied from its `vega_datasets` package.
"""
