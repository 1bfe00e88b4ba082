# The record of a release named app in format 1: taken over from Helm, and paused in its third revision.
{
  "apiVersion": "v1",
  "binaryData": {
    "payload": "H4sIAAAAAAAA/6SUT2/bOBDF7/spggH2RmJJifp7WiB72MsCC7TIoUEOQ3Fos5ZEgqQduIG/eyHZdVIUTRP0OKKo99Pje3yCSAeXnJ8T9PfPE/SSgQ8UMa8TuCn4mIFBypgJeoiE5ggMspuWsRBFzWXBi+qjVL2q+qr+BAz0EXr4l8YJGHj9mYacoFcMMITRkYE+xz2d2Evh4nvhfdhENPQe5eaqHL3Pfx/eIV7+SjzgPpF5Tb19Vf30wMDNB5qzj8fVcgzujuJZHg4SGOzcbKCHDzREWiyfcaIUcFj0rI8TZi75FWRZhR6y39EMDPZu2du0XW0ktrzsasuVtYpjPUhemUFoodpGyEXJOhpNgh6GglRtpa11UVPbGVhs+SnZrZ+t2/yH4a1wiXJ28yY980mru9oSH2whuKqV4tgOyI2RymoSpijLl3ylkaYiQj1oiQv7D3wYQvrrJeQ/FEZ/nGh+s4WPpK+AWBmhrNFcCFFy1ZSCt6apOKEpqWqU6Ur9ukn/L09Tpjnf+XE/0e2IbnorisGMVxZDqrFaEldSGq66FjnWXceLutB1q2phmyWiOwr5nGkGNvpprd054w8Mtt7vEvRPEGg2bt5Afw/Bp8y/ZfzhxCD6cfT7vLyWMuqR1joeKDp7LQyDRx93o0dzvjLO2V62bKLfh8tR/O45nBis/17y/MUMem0ghSUKkt2sG9iNFOLPy8J6X6WMMT9jXj57mbaYttBDXanBDK1u1w7TFMZzr3XRVsUgJJwWH7ardU8w0yOlvGAMKIWVDW86ZbgypeZatsitaWVlNEoSFTCIlF283iynP74GAAD//06QArhfBQAA"
  },
  "data": {
    "format": "1",
    "parts": "1"
  },
  "kind": "ConfigMap",
  "metadata": {
    "name": "berth.release.app",
    "labels": {
      "berth.dev/record-of": "app",
      "berth.dev/record-part": "head"
    }
  }
}
---
{
  "apiVersion": "v1",
  "data": {
    "format": "MQ==",
    "parts": "MQ==",
    "payload": "H4sIAAAAAAAA/4yTT4/TMBDF73yMd8XbbXpB8nVXggMrEIjlgHqYOtPU1P+wJ11Qle+OnKTSIrLq5hTbM/N+nnk+I+5+spEC/eMMSvaRc7ExQOPUQOFoQwuNr2wyCxQ8C7UkBH1GIM/QkHjkADUuSyJT9/Yxe5Kb5iZRX7jFoFAk29Ddz7lTkgb/Jp8cYxjUkvxFyllvBRobfrt+BwWhDhpNrTsT3sWwt90DpWXIwiI2dOUa5zLGrPG57hbhII/R9Z7vHFm/rDcur/cksalJZAyX8hBbrnPAF6b2e7bCn4JhbBUyl9hnU0/PyPyr5yLjf5GYqavVm/cWw/A/P6VUbp9f4p6Ti388hxfG+cS714NnTs4aKtAbhcKOjcRcDzyJOXykHbuRk1KaSw+DgrBPjoTHwGcE7oX4i5qJQcgGzpNbrZ+u/sQ73czMl6ztUi/+sdTrLUQhRCGxMYxsB3Z+VQ63hxiP0EixyE2fukwtq3GRo3M7MsdaemaqJfo6zGv22yqYA2WZmnuyE3mjYMu3SQNacs8KJ3L9ZAgz2nDenl/KZj19q/X8WJrVelDY5+g/sJujh+HN3wAAAP//LarMxQAEAAA="
  },
  "kind": "Secret",
  "metadata": {
    "name": "berth.revision.app.v1.0",
    "labels": {
      "berth.dev/record-of": "app",
      "berth.dev/record-part": "revision"
    }
  },
  "type": "berth.dev/revision"
}
---
{
  "apiVersion": "v1",
  "data": {
    "format": "MQ==",
    "parts": "MQ==",
    "payload": "H4sIAAAAAAAA/4xUTW/bOBC978+Y6zKKLNuxzdtic9gF2qJo0FwKH0bUSGbNL5CUm8DQfy9ISWnaxk1ym2jmzZv3nnkGW38lEQPwL2dAJ+/JB2kN8FTQQySTylAct6GQ9vq0AAZHaRrg8G8fotWfKNjeC7qlVhoZ0ywDTREbjAj8DAY1AYeA2ikKRWu9xljQQ64LYTUMDIIjkZo7b3sHHF7oYhkppK6JwF3+CAyc6j2qH0syorAu7f2QhhwKaoDBabxuvHYilk8K4kA607WOzD8f/79f3j39Kz5mpFEpGBI4+RM1wKPviUGI1mNHYznsh4H9IuVz1e5IeIovaxTtkcx8aOL8pMTV4sphH6jJp0UvTXc7zY5DHCat4ML6eZWSWkbgUNHf5QYYROyAwyLhzr5a08ruPboLRlKM0nThNZ6/0UDnwk8BuiWn7KMmc0GOb1S/QYwpOZ6ckgID8Cr5o0hE69MHjVEc3mFNKmcHnZugk5GRtFMYKTc+Y6Au9M/bhDURpSE/Rknq7H9q44uJ8zy1H4ZXLHm7BWiMjRjHCJ/hQEoX4XB9sPYIHJwN8ap3nceGWC68VapGcUzQE6cE0RtBr9q3ZyAO6OMo7kmOzCsGMnwed8z5P6Hqxx+mUCg18BZVIDZHrSrHv6Kc0rYoyoFB663+j5SeURrZUcgPEax2u82iFO36pkEsq3a5FhvaVqvqpi035a4W9Wq1XKPYNs1q3dJyVy6opnK3XW2Xm20lIHH3Tca69Epd/+FB2g/DX98DAAD//+bkLt0aBQAA"
  },
  "kind": "Secret",
  "metadata": {
    "name": "berth.revision.app.v2.0",
    "labels": {
      "berth.dev/record-of": "app",
      "berth.dev/record-part": "revision"
    }
  },
  "type": "berth.dev/revision"
}
---
{
  "apiVersion": "v1",
  "data": {
    "format": "MQ==",
    "parts": "MQ==",
    "payload": "H4sIAAAAAAAA/4xUzW7bPBC8f4+x149RJP+bt6I5tEBbFA2aS+HDmlrJrPkHknITGHr3gpSUpm3cJLeNdmdnZ8Y8g91/JxED8G9nQCfvyAdpDfBU0H0kk8pQHDehkPb6VAGDozQ1cHjbhWj1Fwq284JuqJFGxjTLQFPEGiMCP4NBTcAhoHaKQtFYrzEWdJ/rQlgNPYPgSKTm1tvOAYdnulhGCqlrJHCbPwIDpzqP6teSjCisS3s/pSGHgmpgcBquG64dieWTgjiQznStI/Pm8/u7+e3jv+JDRhqUgj6Bkz9RDTz6jhiEaD22NJT9ru/ZH1I+Ve2WhKf4vEbRHslMhybOj0pcVVcOu0B1Pi16adqbcXYY4jBqBRfWT6uU1DIChxn9X66BQcQ2VQl38tWaRrYf0V0wkmKUpg0v8fyLBjoXfgvQDTllHzSZC3L8oP0rxBiT48kpKTAAnyV/FIloffqgMYrDB9yTytlB50boZGQk7RRGyo1PGKgL/dM2YU1EacgPUZI6+5/a+GzkPE3t+v4FS15vARpjI8Yhwmc4kNJFOFwfrD0CB2dDvOpc67EmlgtvldqjOCbokVOC6IygF+3bMRAH9HEQ9yQH5nMGMnwddkz5P6Hqhh+mUCg18AZVIDZFbVYOf0U5pm3WM2i81e9I6Qmjli2F/AzBviQSFa6WYl4uFou12C/qmhbVspytm+VqtV1QXdW43lbLbbXabJqGVtValMv5fEOrzRYSc19nrEtv1PU/nqNd3//3MwAA///kyUG5GAUAAA=="
  },
  "kind": "Secret",
  "metadata": {
    "name": "berth.revision.app.v3.0",
    "labels": {
      "berth.dev/record-of": "app",
      "berth.dev/record-part": "revision"
    }
  },
  "type": "berth.dev/revision"
}
