<annotation><filename>0.png</filename><size><width>16</width><height>8</height></size>
<object><name>cell</name><bndbox><xmin>2</xmin><ymin>2</ymin><xmax>10</xmax><ymax>7</ymax></bndbox></object>
</annotation>
