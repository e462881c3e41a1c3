#!/bin/sh
# Writes the seeds beside this script: one generated picture in every kind of JPEG.
# Needs Python with Pillow, and cjpeg and jpegtran from libjpeg-turbo 3.
set -eu
cd "$(dirname "$0")"
python - <<'END'
import numpy as np
from PIL import Image

coarse = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
picture = Image.fromarray(coarse).resize((43, 27), Image.Resampling.BICUBIC)
picture.save("picture.ppm")
picture.convert("CMYK").save("cmyk.jpg", quality=90)
END
encode() { name=$1; shift; cjpeg -quality 90 "$@" -outfile "$name.jpg" picture.ppm; }
printf '0;\n1;\n2;\n' > scans.txt

encode baseline
encode baseline-444-optimized -sample 1x1 -optimize
encode baseline-restarts -sample 2x1 -restart 2B
encode baseline-odd-sampling -sample 4x2,1x1,1x1
encode baseline-grey -grayscale
encode progressive -progressive
encode progressive-restarts -progressive -restart 1
encode scan-per-component -scans scans.txt
encode arithmetic -arithmetic
encode arithmetic-progressive -arithmetic -progressive
encode 12-bit -precision 12
encode 12-bit-progressive -precision 12 -progressive
cjpeg -lossless 4 -outfile lossless.jpg picture.ppm
cjpeg -lossless 7 -restart 2 -outfile lossless-restarts.jpg picture.ppm
cjpeg -lossless 1 -precision 12 -outfile 12-bit-lossless.jpg picture.ppm
jpegtran -progressive -outfile cmyk-progressive.jpg cmyk.jpg
jpegtran -arithmetic -outfile cmyk-arithmetic.jpg cmyk.jpg
jpegtran -arithmetic -restart 1 -outfile cmyk-arithmetic-restarts.jpg cmyk.jpg
jpegtran -arithmetic -progressive -outfile cmyk-arithmetic-progressive.jpg cmyk.jpg
rm scans.txt
